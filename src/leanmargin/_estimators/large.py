"""Moved."""

from leanmargin._estimators.inputs import streaming_remedy as streaming_remedy
from leanmargin._fit.passes import MANY_ROWS as MANY_ROWS
