from architectures.harness import HEAD_WIDTH, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, Gguf
from architectures.publishing import llama_folder, rope_in_halves


def folder(tensors):
    return llama_folder(rope_in_halves(tensors, HEAD_WIDTH), "XverseForCausalLM")


VARIANTS = {"plain": Gguf(LLAMA_KEYS, LLAMA_ENDS, LLAMA_LAYER, folder=folder)}
