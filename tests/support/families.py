"""Every model form that the behaviour suite holds to account. A new family adds its cases to `CASES`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from transformers import DataCollatorForSeq2Seq, DataCollatorForTokenClassification, DataCollatorWithPadding

from hf_seq import (
    ClassExamples,
    DataCollatorForPointing,
    PairExamples,
    PointerNetConfig,
    PointerNetModel,
    SlotExamples,
    build_classifier,
    build_tagger,
    build_translator,
    generate_flights,
    generate_phrases,
    generate_points,
    generate_reviews,
)


@dataclass
class Subject:
    model: torch.nn.Module
    tokenizer: object  # None for a model of points.
    examples: list  # Labelled, and of uneven lengths.
    collate: Callable
    auto_class: str
    own_outputs: Callable  # (output, batch, row) -> the tensors that belong to that row, without padding
    collate_left: Callable  # Pads on the left.

    def save(self, folder):
        self.model.save_pretrained(folder)
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(folder)


def tagger(**options):
    data = generate_flights(8)
    sizes = {"hidden_size": 12, "embedding_size": 10, "trigram_buckets": 50}
    quiet = {"dropout": 0, "word_dropout": 0}
    model, tokenizer = build_tagger(data, **(sizes | quiet | options))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))

    def own_outputs(output, batch, row):
        return [output.logits[row][batch["attention_mask"][row].bool()], output.intent_logits[row]]

    left = copy.deepcopy(tokenizer)
    left.padding_side = "left"
    examples = SlotExamples(data, tokenizer, model.config)
    return Subject(
        model.eval(),
        tokenizer,
        [examples[index] for index in range(len(data))],
        DataCollatorForTokenClassification(tokenizer),
        "AutoModelForTokenClassification",
        own_outputs,
        DataCollatorForTokenClassification(left),
    )


def classifier(form, problem_type=None, **options):
    reviews = generate_reviews(24)
    texts, data = reviews["text"][:], reviews.select(range(8))
    if form in ("pair", "mma", "mma_attention"):
        data = data.add_column("text_pair", [texts[8], "", *texts[10:16]])
    elif form != "sentence":
        data = data.map(lambda _, row: {"text": ". ".join(texts[row : 2 * row + 1])}, with_indices=True)
    if problem_type is not None:
        labels = [3.5, 1, 2, 0, 1, 2, 0, 3] if problem_type == "regression" else [["a", "c"], [], ["b"], ["a"]] * 2
        data = data.remove_columns("label").add_column("label", labels)
    sizes = {"hidden_size": 12, "classifier_size": 16, "trigram_buckets": 50, "dropout": 0}
    model, tokenizer = build_classifier(data, problem_type=problem_type, form=form, **(sizes | options))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    left, examples = copy.deepcopy(tokenizer), ClassExamples(data, tokenizer, model.config)
    left.padding_side = "left"
    return Subject(
        model.eval(),
        tokenizer,
        [examples[index] for index in range(len(data))],
        DataCollatorWithPadding(tokenizer),
        "AutoModelForSequenceClassification",
        lambda output, batch, row: [output.logits[row]],
        DataCollatorWithPadding(left),
    )


def translator(form, **options):
    data = generate_phrases(8)
    sizes = {"hidden_size": 12, "intermediate_size": 16, "num_attention_heads": 2, "dropout": 0, "word_dropout": 0}
    model, tokenizer = build_translator(data, form=form, **(sizes | options))
    left, examples = copy.deepcopy(tokenizer), PairExamples(data, tokenizer)
    left.padding_side = "left"
    return Subject(
        model.eval(),
        tokenizer,
        [examples[index] for index in range(len(data))],
        DataCollatorForSeq2Seq(tokenizer, model),
        "AutoModelForSeq2SeqLM",
        lambda output, batch, row: [output.logits[row][batch["labels"][row] >= 0]],
        DataCollatorForSeq2Seq(left, model),
    )


def pointer(problem, structure, sizes=(7, 4, 9, 5), **options):
    examples = generate_points(problem, 8, sizes).select_columns(["points", "labels"]).to_list()
    for example in examples if structure == "selection" else []:
        del example["labels"][3:]
    width = len(examples[0]["points"][0])
    config = PointerNetConfig(
        structure=structure, input_size=width, hidden_size=12, link_size=6, pointer_size=24, **options
    )
    model = PointerNetModel(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))

    def own_outputs(output, batch, row):
        mask, steps = batch["attention_mask"][row], (batch["labels"][row] >= 0).sum() + 1
        logits = output.logits[row, :steps]
        return [logits[:, 0], logits[:, 1:][:, mask], output.last_hidden_state[row][mask]]

    def collate_left(examples):
        batch = DataCollatorForPointing()(examples)
        for row, shift in enumerate((~batch["attention_mask"]).sum(1).tolist()):
            for name in ("points", "attention_mask"):
                batch[name][row] = batch[name][row].roll(shift, 0)
            batch["labels"][row][batch["labels"][row] >= 0] += shift
        batch["points"][~batch["attention_mask"]] = torch.nan
        return batch

    return Subject(model.eval(), None, examples, DataCollatorForPointing(), "AutoModel", own_outputs, collate_left)


CASES = {
    "lstm-crf": lambda: tagger(),
    "lstm-one-way-stacked": lambda: tagger(bidirectional=False, num_hidden_layers=2, word_input="word"),
    "gru-stacked": lambda: tagger(cell="gru", num_hidden_layers=2, context_window=3),
    "elman-trigrams": lambda: tagger(cell="elman", word_input="trigram", crf=False),
    "jordan-crf": lambda: tagger(cell="jordan", context_window=7),
    "jordan-one-way": lambda: tagger(cell="jordan", bidirectional=False, crf=False),
    "feedforward": lambda: tagger(cell="feedforward", crf=False, context_window=3),
    "nse-sentence": lambda: classifier("sentence", pooling="last", word_input="word"),
    "nse-regression": lambda: classifier("sentence", "regression", pooling="mean", compose_size=7),
    "nse-pair": lambda: classifier("pair", "multi_label_classification"),
    "nse-mma": lambda: classifier("mma", pooling="last", mark_matches=False),
    "nse-mma-attention": lambda: classifier("mma_attention"),
    "nse-nse": lambda: classifier("nse_nse", pooling="last", max_sentence_words=5, max_document_sentences=3),
    "nse-lstm": lambda: classifier("nse_lstm", pooling="max"),
    "nse-projected": lambda: classifier("nse_lstm", table_size=20, word_input="word"),
    "nse-baseline": lambda: classifier("nse_lstm", word_encoder="lstm", classifier_size=0),
    "translator-lstm-lstm": lambda: translator("lstm_lstm"),
    "translator-nse-lstm": lambda: translator("nse_lstm", bidirectional=False),
    "translator-nse-nse": lambda: translator("nse_nse"),
    "pointer-paper": lambda: pointer("hull", "ring", constrain_training=False, scaling="none"),
    "pointer-paper-stacked": lambda: pointer("tsp", "tour", num_hidden_layers=2),
    "seq2seq": lambda: pointer("hull", "ring", [6], architecture="seq2seq", num_points=6),
    "seq2seq-attention": lambda: pointer("hull", "ring", [6], architecture="seq2seq_attention", num_points=6),
    "pointer-neighbours": lambda: pointer("tsp", "tour", architecture="attention", num_neighbours=4, num_candidates=3),
    "pointer-triples": lambda: pointer("delaunay", "triples", architecture="attention"),
    "pointer-selection": lambda: pointer(
        "sort", "selection", architecture="attention", scaling="standard", feature_means=[0.5], feature_deviations=[0.3]
    ),
}
