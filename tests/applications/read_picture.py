"""read_picture.py LINE...: draws those lines, and prints what RapidOCR reads in the picture, as JSON."""

import json
import sys

from PIL import Image, ImageDraw, ImageFont
from rapidocr_onnxruntime import RapidOCR

picture = Image.new("RGB", (400, 300), "white")
for number, line in enumerate(sys.argv[1:]):
    ImageDraw.Draw(picture).text((30, 50 + 90 * number), line, "black", ImageFont.load_default(36))

found, _ = RapidOCR()(picture)
boxes, texts, scores = zip(*found, strict=True)
print(json.dumps({"boxes": boxes, "texts": texts, "scores": [float(score) for score in scores]}))
