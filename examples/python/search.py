"""Indexes a folder of texts or recordings, and searches it: search.py MODEL FOLDER WORDS"""

import sys

import inferrel

name, folder, words = sys.argv[1:]
index = inferrel.Index(folder, inferrel.Model(name), create=True)
for reason in index.update(folder).skipped:
    print(reason, file=sys.stderr)
for hit in index.search(words, top_n=3):
    print(f"{hit.score:.3f} {hit.name}")
