"""TFRecord files built byte by byte, sharing no code with the reader and writer under test."""

import struct

import google_crc32c


def varint(number):
    number, encoded = number % 2**64, bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def texts(*values):
    return field(1, b"".join(field(1, value) for value in values))


def floats(*values, packed=True):
    items = [struct.pack("<f", value) for value in values]
    return field(2, _listed(items, b"\x0d", packed))


def ints(*values, packed=True):
    return field(3, _listed(list(map(varint, values)), b"\x08", packed))


def _listed(items, tag, packed):
    return field(1, b"".join(items)) if packed and items else b"".join(tag + i for i in items)


def entry(name, feature):
    return field(1, field(1, name.encode()) + field(2, feature))


def example(**features):
    return field(1, b"".join(entry(name, feature) for name, feature in features.items()))


def feature_lists(**lists):
    """What follows an `example` to make a SequenceExample of it."""
    steps = {name: b"".join(field(1, step) for step in each) for name, each in lists.items()}
    return field(2, b"".join(entry(name, encoded) for name, encoded in steps.items()))


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(*payloads):
    return b"".join(header(len(payload)) + payload + checksum(payload) for payload in payloads)


def numbered(count, start=0):
    """The bytes of a file whose one feature, x, counts up."""
    return framed(*(example(x=ints(number)) for number in range(start, start + count)))


def write(path, content):
    path.write_bytes(content)
    return str(path)
