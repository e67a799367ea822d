"""Has dbt build in copies of its target: to try edits, to compare revisions, and to publish what passes."""
