"""DICOM, through pydicom: one file, or the series of a directory tree."""
