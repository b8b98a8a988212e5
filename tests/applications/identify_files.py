"""identify_files.py FILE...: what magika takes each file for, as JSON."""

import json
import sys
from pathlib import Path

from magika import Magika

results = Magika().identify_paths([Path(name) for name in sys.argv[1:]])
print(json.dumps({"labels": [each.dl.label for each in results], "scores": [each.score for each in results]}))
