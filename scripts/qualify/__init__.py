"""The parts of scripts/qualify-gpu. They run on Python 3.9, which a Mac comes with."""
