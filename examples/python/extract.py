"""Has a model fill in a Pydantic class: extract.py MODEL TEXT"""

import sys
from typing import Literal

import inferrel
from pydantic import BaseModel


class Review(BaseModel):
    mood: Literal["pleased", "annoyed"]
    would_return: bool


model = inferrel.Model(sys.argv[1])
review: Review = model.chat(f"Describe this review as JSON: {sys.argv[2]}", schema=Review, temperature=0).parsed
print(review.mood, review.would_return)
