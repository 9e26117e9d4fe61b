import importlib
import os
import sys
from pathlib import Path

from pyspark import SparkContext, SparkFiles

helper = importlib.import_module("helper")

print("ARGS", [os.fsencode(arg).hex() for arg in sys.argv[1:]])
print("DRIVER", Path("renamed.txt").read_text(), Path("a b.txt").read_text(), Path("env/inner/x").read_text())


def on_executor(n):
    texts = [Path(SparkFiles.get(name)).read_text() for name in ("renamed.txt", "a b.txt", "env/inner/x")]
    return " ".join([str(importlib.import_module("helper").triple(n)), *texts])


with SparkContext() as spark:
    print("EXECUTOR", *spark.parallelize([helper.triple(1)], 1).map(on_executor).collect())
sys.exit(7)
