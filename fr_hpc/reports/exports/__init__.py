"""Results for other programs: a table of claims, and JUnit XML."""
