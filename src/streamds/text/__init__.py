"""Tokenizers and vocabularies. `Tokenize` needs the extra ``streamds[text]``."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.text.segments import cumulative_lengths
from streamds.text.sequences import AddToken, Lookup, Truncate
from streamds.text.tokenizing import Tokenize
from streamds.text.vocab import Vocab
from streamds.text.words import PythonTokenizer, WhitespaceTokenizer

__all__ = [
    "AddToken",
    "Lookup",
    "PythonTokenizer",
    "Tokenize",
    "Truncate",
    "Vocab",
    "WhitespaceTokenizer",
    "cumulative_lengths",
]

if not TYPE_CHECKING:
    __getattr__ = explain_absence(
        __name__,
        """BasicTokenizer BertTokenizer CaseFold CharNGram FastText FilterWikipediaXML
        GloVe JiebaMode JiebaTokenizer Ngram NormalizeForm NormalizeUTF8
        RegexReplace RegexTokenizer SPieceTokenizerLoadType SPieceTokenizerOutType
        SentencePieceModel SentencePieceTokenizer SentencePieceVocab SlidingWindow ToNumber
        ToVectors TruncateSequencePair UnicodeCharTokenizer UnicodeScriptTokenizer Vectors
        WordpieceTokenizer to_bytes to_str""",
    )
