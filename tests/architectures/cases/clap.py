from architectures.harness import Music
from architectures.tasks import AudioVectors

VARIANTS = {"plain": Music(task=AudioVectors(rate=48000, samples=480000, frames=False))}
