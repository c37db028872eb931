"""From a text file or a workbook to named columns of numbers. Start at `reading.py`."""
