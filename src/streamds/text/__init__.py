"""Text for language models. `Tokenize` needs the extra ``streamds[text]``."""

from typing import TYPE_CHECKING

from streamds.core.absent import explain_absence
from streamds.text.segments import cumulative_lengths
from streamds.text.tokenizing import Tokenize

__all__ = ["Tokenize", "cumulative_lengths"]

if not TYPE_CHECKING:
    __getattr__ = explain_absence(
        __name__,
        """AddToken BasicTokenizer BertTokenizer CaseFold CharNGram FastText FilterWikipediaXML
        GloVe JiebaMode JiebaTokenizer Lookup Ngram NormalizeForm NormalizeUTF8 PythonTokenizer
        RegexReplace RegexTokenizer SPieceTokenizerLoadType SPieceTokenizerOutType
        SentencePieceModel SentencePieceTokenizer SentencePieceVocab SlidingWindow ToNumber
        ToVectors Truncate TruncateSequencePair UnicodeCharTokenizer UnicodeScriptTokenizer Vectors
        Vocab WhitespaceTokenizer WordpieceTokenizer to_bytes to_str transforms utils""",
    )
