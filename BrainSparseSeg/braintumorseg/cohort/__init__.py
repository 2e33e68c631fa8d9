"""Running a folder of patients."""
