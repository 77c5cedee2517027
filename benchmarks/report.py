"""Markdown from the figures that `run.py` saves."""

import statistics

from environments import LIBRARIES, PEERS


def median(entry, figure):
    return statistics.median(run[figure] for run in entry["runs"])


def rate(entry):
    return median(entry, "rows_per_second")


def spread(entry):
    rates = [run["rows_per_second"] for run in entry["runs"]]
    return min(rates), max(rates)


def title(entry):
    return LIBRARIES[entry["library"]].title


def group(entry):
    """Set-ups of one group compete for one place. Each of streamds's has its own."""
    return entry["library"], entry["setup"] if entry["library"] == "streamds" else entry["by_hand"]


def finishers(entries):
    """Those that never failed, fastest first."""
    return sorted((entry for entry in entries if not entry["error"]), key=rate, reverse=True)


def best_of_each(entries):
    best = {}
    for entry in finishers(entries):
        best.setdefault(group(entry), entry)
    return list(best.values())


def table(name, workload):
    entries = workload["entries"]
    ours = [entry for entry in entries if entry["library"] == "streamds" and not entry["error"]]
    lines = [
        f"### {name}\n",
        "| Contender | Set-up | Rows/s | Range | Runs | streamds / this "
        "| CPU µs/row | Peak MB | First batch, ms |",
        "|---|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for entry in finishers(entries):
        cells = [
            title(entry),
            entry["setup"] + " †" * entry["by_hand"],
            f"{rate(entry):,.0f}",
            "{:,.0f} to {:,.0f}".format(*spread(entry)),
            str(len(entry["runs"])),
            f"{rate(ours[0]) / rate(entry):.2f}" if ours else "",
            f"{median(entry, 'cpu_seconds_per_row') * 1e6:,.1f}",
            f"{median(entry, 'peak_bytes') / 1e6:,.0f}",
            f"{median(entry, 'first_batch_seconds') * 1e3:,.0f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    notes = [f"{PEERS[peer].title} is absent: {why}." for peer, why in workload["absent"].items()]
    notes += [f"{title(e)} ({e['setup']}) FAILED: {e['error']}" for e in entries if e["error"]]
    if any(entry["by_hand"] for entry in entries):
        notes.append("† Hand-written code makes each whole batch, and the library carries it.")
    return "\n".join([*lines, "", *(f"- {note}" for note in notes), ""])


def verdicts(results):
    lines = [
        "| Workload | streamds | Against | Ratio | Target | Met | Without † |",
        "|---|---|---|--:|--:|---|---|",
    ]
    for name, workload in results["workloads"].items():
        entries = finishers(workload["entries"])
        for ours in (entry for entry in entries if entry["library"] == "streamds"):
            for target in workload["targets"]:
                if cells := _verdict(rate(ours), entries, target):
                    lines.append(f"| {' | '.join([name, ours['setup'], *cells])} |")
    return "\n".join(lines)


def _verdict(ours, entries, target):
    """None if no peer that the target needs was run."""
    wanted = [target["peer"]] if target["peer"] else PEERS
    peers = [entry for entry in entries if entry["library"] in wanted]
    aside = ""
    if target["rate"]:
        against, ratio = "the theoretical rate", ours / target["rate"]
    elif peers:
        against, ratio = title(peers[0]) + " †" * peers[0]["by_hand"], ours / rate(peers[0])
        plain = next((entry for entry in peers if not entry["by_hand"]), peers[0])
        if plain is not peers[0]:
            aside = f"{ours / rate(plain):.2f} of {title(plain)}"
    else:
        return None
    met = "yes" if ratio >= target["ratio"] else "no"
    return [against, f"{ratio:.2f}", f"{target['ratio']:g}", met, aside]
