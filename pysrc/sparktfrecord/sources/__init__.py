"""Rows from files, behind one interface that every reader uses."""
