"""Runs Flair for slot_speed.py, which sends the job on standard input.

The tagger has the sizes, words and tags of the model that it is compared with. Flair's time depends on the spans that
it finds, so it is first trained for one pass over the job's examples.
"""

import sys

import flair
import torch
from flair.data import Dictionary, Sentence
from flair.embeddings import OneHotEmbeddings
from flair.models import SequenceTagger
from timing import predictor_runs, read_job, serve

job = read_job()
flair.device = torch.device("cpu")
torch.manual_seed(0)
words, tags = Dictionary(), Dictionary(add_unk=False)
for dictionary, items in ((words, job["words"]), (tags, job["tags"])):
    for item in items:
        dictionary.add_item(item)
tagger = SequenceTagger(
    OneHotEmbeddings(words, embedding_length=job["embedding_size"]),
    tags,
    "slot",
    hidden_size=job["hidden_size"],
    rnn_layers=job["num_hidden_layers"],
    reproject_embeddings=False,
    tag_format="BIO",
)
optimizer = torch.optim.Adam(tagger.parameters(), 0.01)
for first in range(0, len(job["examples"]), 16):
    batch = []
    for example_words, spans in job["examples"][first : first + 16]:
        batch.append(Sentence(example_words))
        for slot, start, end in spans:
            batch[-1][start:end].add_label("slot", slot)
    optimizer.zero_grad()
    tagger.forward_loss(batch)[0].backward()
    optimizer.step()
tagger.eval()


def predict(texts: list[str], batch_size: int) -> list[list[tuple[str, str, float]]]:
    sentences = [Sentence(text) for text in texts]
    tagger.predict(sentences, mini_batch_size=batch_size)
    return [[(span.tag, span.text, span.score) for span in sentence.get_spans("slot")] for sentence in sentences]


texts = job["texts"]
print(f"Flair finds {sum(map(len, predict(texts, 32))) / len(texts):.1f} spans an utterance.", file=sys.stderr)
serve(predictor_runs(lambda text: predict([text], 1), predict, texts, job["long_text"]))
