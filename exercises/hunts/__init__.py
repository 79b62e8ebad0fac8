"""Bug hunts: the student finds a bug that was planted in a copy of plain.py or of core/."""
