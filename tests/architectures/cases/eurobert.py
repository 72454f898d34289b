from architectures.encoders import LabelLogits
from architectures.harness import Differs, Transformers, assert_close
from architectures.publishing import legacy_rope
from architectures.tasks import EXACT

SETTINGS = {"rope_parameters": {"rope_theta": 500.0}}


def classifier(pooling):
    return Transformers(
        "EuroBertForSequenceClassification",
        {**SETTINGS, "num_labels": 3, "classifier_pooling": pooling},
        task=LabelLogits(),
        llama_cpp=Differs("llama.cpp has no classifier for it", rows=0),
    )


VARIANTS = {
    "published": Transformers("EuroBertForMaskedLM", SETTINGS, publish=[legacy_rope]),
    "classifier": classifier("late"),
}


def check_classifiers_that_pool_first(scratch):
    for variant in map(classifier, ("bos", "mean")):
        built = variant.build("eurobert", variant.task, scratch)
        assert_close(variant.task.inferrel(built.folder, *EXACT), built.expected)
