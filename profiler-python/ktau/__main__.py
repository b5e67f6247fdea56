"""`python -m ktau`. This module's globals become the program's, so its code is in `_launch`."""

from ._launch import main

main()
