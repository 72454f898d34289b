from architectures.harness import Music
from architectures.tasks import AudioVectors

VARIANTS = {"plain": Music(task=AudioVectors(samples=120000, frames=False))}
