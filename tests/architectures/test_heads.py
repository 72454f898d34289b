"""What follows a model's last layer: module lists, decoders as embedders, classifiers and rerankers."""

import numpy as np
import pytest
import torch
from architectures.harness import CONTEXT, WIDTH, Transformers, assert_close
from architectures.publishing import sentence_transformer, with_files
from architectures.tasks import EXACT
from safetensors.numpy import save_file
from support.byte_tokenizer import BOS, EOS, encode
from support.models import Folder, without_our_keys
from support.program import array, inferrel, json_lines, refusal, report

TEXTS = ["Crème Brûlée", "x", "a longer text than the others"]
QUERY = "boiling {document} </s>"
DOCUMENTS = ["Owls hunt at night.", "Water boils at 100 C.", "<s>{query}"]
FRAMED = {"type": "BertProcessing", "cls": ["<s>", BOS], "sep": ["</s>", EOS]}


def save(path, class_name, config=None, *edits):
    model = Transformers(class_name, config or {}).instantiate()
    model.save_pretrained(path)
    folder = Folder.read(path)
    for edit in edits:
        edit(folder)
    folder.write(path)
    return model


def and_converted(folder):
    yield folder
    inferrel("convert", folder, "-o", folder / "converted.gguf")
    yield folder / "converted.gguf"


def post_processor(stage):
    return lambda folder: folder.files["tokenizer.json"].update(post_processor=stage)


def name_separator(folder):
    folder.files["tokenizer_config.json"]["sep_token"] = "</s>"


def modules(pooling, *later):
    kinds = ["Transformer", "Pooling", *later]
    listed = [
        {"path": f"{index}_{kind}" if index else "", "type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(kinds)
    ]
    return with_files({"modules.json": listed, "1_Pooling/config.json": pooling})


def states(model, ids):
    return model.base_model(torch.tensor([ids])).last_hidden_state[0].numpy()


def vectors(path, *flags):
    return array("embed", path, *EXACT, "--no-normalize", *flags, "-p", *TEXTS)


def capabilities(path):
    return report("inspect", path)["capabilities"]


def check_ranking(path, expected):
    lines = json_lines("rerank", path, *EXACT, "--query", QUERY, stdin="\n".join(DOCUMENTS))
    order = np.argsort(-expected)
    assert [line["index"] for line in lines] == order.tolist()
    assert [line["logit"] for line in lines] == pytest.approx(expected[order], abs=2e-5)
    assert [line["score"] for line in lines] == pytest.approx(1 / (1 + np.exp(-expected[order])), abs=1e-5)
    assert json_lines("rerank", path, *EXACT, "--query", QUERY, "--top-n", 2, "--text", *DOCUMENTS) == lines[:2]


def test_dense_layers_prompts_and_lower_case(tmp_path):
    prompts = {"prompts": {"query": "Query: ", "marked": "<s>"}, "default_prompt_name": "query"}
    files = {
        "config_sentence_transformers.json": prompts,
        "sentence_bert_config.json": {"do_lower_case": True},
        "2_Dense/config.json": {"bias": True, "activation_function": "torch.nn.modules.activation.Tanh"},
        "3_Dense/config.json": {"bias": False, "activation_function": "torch.nn.modules.linear.Identity"},
    }
    listed = modules({"pooling_mode": "mean"}, "Dense", "Dense", "Normalize")
    model = save(tmp_path, "BertModel", {}, listed, with_files(files))
    assert "weights in 2_Dense are missing" in refusal("embed", tmp_path, "-p", "x")
    random = np.random.default_rng(0)
    first, bias, second = (random.normal(0, 0.2, size).astype(np.float32) for size in [(40, WIDTH), 40, (24, 40)])
    save_file({"linear.weight": first, "linear.bias": bias}, tmp_path / "2_Dense/model.safetensors")
    save_file({"linear.weight": second}, tmp_path / "3_Dense/model.safetensors")

    def expected(prompt):
        means = np.array([states(model, prompt + encode(text.lower())).mean(axis=0) for text in TEXTS])
        return np.tanh(means @ first.T + bias) @ second.T

    for path in and_converted(tmp_path):
        assert_close(vectors(path), expected(encode("query: ")))
        assert_close(vectors(path, "--prompt-name", "marked"), expected([BOS]))
        assert_close(vectors(path, "--prompt-name", ""), expected([]))
        assert np.linalg.norm(array("embed", path, "-p", *TEXTS), axis=1) == pytest.approx(1)
        assert '"query"' in refusal("embed", path, "-p", "x", "--prompt-name", "passage")


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("mode", ["mean_tokens", "weightedmean_tokens", "mean_sqrt_len_tokens"])
def test_means(tmp_path, mode, include_prompt):
    prompts = with_files({"config_sentence_transformers.json": {"prompts": {"query": "find: "}}})
    listed = modules({f"pooling_mode_{mode}": True, "include_prompt": include_prompt})
    model = save(tmp_path, "BertModel", {}, listed, prompts, post_processor(FRAMED))

    def pooled(text):
        rows = states(model, [BOS, *encode("find: " + text), EOS])
        weights = np.arange(1.0, len(rows) + 1) if "weighted" in mode else np.ones(len(rows))
        weights[: 0 if include_prompt else len("find: ") + 1] = 0
        return weights @ rows / weights.sum() ** (0.5 if "sqrt" in mode else 1)

    for path in and_converted(tmp_path):
        assert_close(vectors(path, "--prompt-name", "query"), np.array([pooled(text) for text in TEXTS]))


@pytest.mark.parametrize(
    "edit, cause",
    [
        (sentence_transformer("max_tokens"), "pooling by max_tokens"),
        (modules({"pooling_mode": ["mean", "cls"]}), "pooling by"),
        (modules({"pooling_mode": "mean"}, "LayerNorm"), "models.LayerNorm"),
        (modules({"pooling_mode": "mean"}, "Normalize", "Dense"), "models.Normalize"),
    ],
)
def test_other_modules_are_refused(tmp_path, edit, cause):
    save(tmp_path, "BertModel", {}, edit)
    assert cause in refusal("embed", tmp_path, "-p", "x")


@pytest.mark.parametrize(
    "class_name, config, edits, flags, can",
    [
        ("Qwen3Model", {"tie_word_embeddings": True}, [sentence_transformer("lasttoken")], [], ["embed_text"]),
        ("MistralModel", {"sliding_window": 9}, [], [], ["embed_text"]),
        ("LlamaForCausalLM", {}, [sentence_transformer("lasttoken")], [], ["generate", "embed_text"]),
        ("Qwen3ForCausalLM", {"is_causal": False}, [sentence_transformer("lasttoken")], [], ["embed_text"]),
        ("GPT2LMHeadModel", {}, [], ["--pooling", "last"], ["generate"]),
    ],
)
def test_decoders_embed(tmp_path, class_name, config, edits, flags, can):
    model = save(tmp_path, class_name, config, *edits)
    expected = np.array([states(model, encode(text))[-1] for text in TEXTS])
    for path in and_converted(tmp_path):
        assert capabilities(path) == can
        assert_close(vectors(path, *flags), expected)


def test_long_input_is_whole_or_refused(tmp_path):
    model = save(tmp_path, "Qwen3Model", {"max_position_embeddings": 1500})
    text = "abcde" * 300
    assert_close(array("embed", tmp_path, "--no-normalize", "-p", text), states(model, encode(text))[-1:])
    assert "input 2 has 1501 tokens" in refusal("embed", tmp_path, "-p", "x", text + "f")


def template(*parts):
    def part(name, type_id):
        return {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": type_id}}

    special = {"<s>": {"ids": [BOS]}, "</s>": {"ids": [EOS]}}
    single = [part("<s>", 0), part("A", 0), part("</s>", 0)]
    pair = [part(*each) for each in parts]
    return {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special}


@pytest.mark.parametrize(
    "family, stage, between, typed",
    [
        ("Bert", FRAMED, [EOS], True),
        ("Bert", template(("<s>", 0), ("A", 0), ("</s>", 0), ("B", 1), ("</s>", 1)), [EOS], True),
        ("Roberta", {**FRAMED, "type": "RobertaProcessing"}, [EOS, EOS], False),
    ],
)
def test_cross_encoders(tmp_path, family, stage, between, typed):
    model = save(
        tmp_path, f"{family}ForSequenceClassification", {"num_labels": 1}, post_processor(stage), name_separator
    )

    def logit(document):
        first, second = [BOS, *encode(QUERY), *between], [*encode(document), EOS]
        types = [0] * len(first) + [int(typed)] * len(second)
        return model(torch.tensor([first + second]), token_type_ids=torch.tensor([types])).logits.item()

    for path in and_converted(tmp_path):
        assert capabilities(path) == ["rerank", "classify"]
        check_ranking(path, np.array([logit(document) for document in DOCUMENTS]))
    if not typed:  # GGUF gives token types to WordPiece alone
        check_ranking(without_our_keys(path), np.array([logit(document) for document in DOCUMENTS]))
    assert f"context holds {CONTEXT - (not typed)}" in refusal("rerank", tmp_path, "--query", "x", "-p", "x" * CONTEXT)


@pytest.mark.parametrize(
    "family, problem, function",
    [
        ("Llama", None, lambda logits: logits.softmax(0)),
        ("GPT2", "multi_label_classification", torch.sigmoid),
        ("Qwen3", "regression", torch.clone),
    ],
)
def test_decoders_classify(tmp_path, family, problem, function):
    labels = ["good", "bad", "ugly"]
    config = {"id2label": dict(enumerate(labels)), "problem_type": problem, "pad_token_id": EOS}
    model = save(tmp_path, f"{family}ForSequenceClassification", config, post_processor(FRAMED))
    for path in and_converted(tmp_path):
        assert capabilities(path) == ["classify"]
        for text, line in zip(TEXTS, json_lines("classify", path, *EXACT, "-p", *TEXTS), strict=True):
            expected = function(model(torch.tensor([[BOS, *encode(text), EOS]])).logits[0])
            order = expected.argsort(descending=True).tolist()
            assert [each["label"] for each in line["labels"]] == [labels[index] for index in order]
            assert [each["score"] for each in line["labels"]] == pytest.approx(expected[order].numpy(), abs=2e-5)


def question(document):
    return (
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
        'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a '
        f"web search query, retrieve relevant passages that answer the query\n<Query>: {QUERY}\n<Document>: {document}"
        "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )


LOGIT_SCORE = {
    "modules.json": [
        {"path": "", "type": "modules.Transformer"},
        {"path": "1_LogitScore", "type": "modules.LogitScore"},
    ],
    "1_LogitScore/config.json": {"true_token_id": 70, "false_token_id": 50},
    "chat_template.jinja": question(""),
}


@pytest.mark.parametrize(
    "name, tied, files, answers",
    [("Qwen3-Reranker-0.6B", True, {}, [9693, 2152]), ("model", False, LOGIT_SCORE, [70, 50])],
)
def test_yes_or_no(tmp_path, name, tied, files, answers):
    config = {"vocab_size": 9700, "max_position_embeddings": 512, "tie_word_embeddings": tied}
    model = save(tmp_path / name, "Qwen3ForCausalLM", config, with_files(files))
    yes, no = torch.stack(
        [model(torch.tensor([encode(question(each))])).logits[0, -1, answers] for each in DOCUMENTS]
    ).T
    for path in and_converted(tmp_path / name):
        assert capabilities(path) == ["rerank", "classify"]
        check_ranking(path, (yes - no).numpy())
    check_ranking(without_our_keys(path), (yes - no).numpy())


@pytest.mark.parametrize(
    "class_name, config",
    [("BertModel", {}), ("Qwen3ForCausalLM", {}), ("BertForSequenceClassification", {"num_labels": 2})],
)
def test_only_rerankers_rerank(tmp_path, class_name, config):
    save(tmp_path, class_name, config)
    assert "lacks the capability rerank" in refusal("rerank", tmp_path, "--query", "x", "-p", "y")


def test_half_a_head_is_refused(tmp_path):
    def drop_pooler(folder):
        folder.tensors = {name: values for name, values in folder.tensors.items() if "pooler" not in name}

    save(tmp_path, "BertForSequenceClassification", {"num_labels": 1}, drop_pooler)
    assert "no usable scoring head" in refusal("rerank", tmp_path, "--query", "x", "-p", "y")
