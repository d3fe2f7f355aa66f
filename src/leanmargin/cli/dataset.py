"""Moved."""

from leanmargin._evaluation.dataset import read_dataset as read_dataset
from leanmargin._evaluation.roles import Roles as Roles
