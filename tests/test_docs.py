"""The manual's examples run, and its tables match the code."""

import dataclasses
import re
from pathlib import Path

import pytest

from hf_seq import (
    NSEConfig,
    NSESeq2SeqConfig,
    PointerNetConfig,
    RnnTaggerConfig,
)
from hf_seq.settings import parse_settings
from hf_seq.tasks import TASKS
from hf_seq.tasks.slots import SlotOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)]
README_MODELS = {
    "tagger": "slots --max_steps 2 --eval_steps 2 --hidden_size 16",
    "reviews": "classify --max_steps 2 --eval_steps 2 --hidden_size 16",
    "en-de": "translate --max_steps 2 --eval_steps 2 --hidden_size 16",
}


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples_run(code, demo_model, run, tmp_path):
    if "demo-onnx" in code:
        pytest.importorskip("onnxruntime")
        run("export", demo_model, "--onnx", tmp_path)
        code = code.replace('"runs/demo-onnx"', repr(str(tmp_path)))
    for name, flags in README_MODELS.items():
        if f'"{name}"' in code:
            run("train", *flags.split(), "--output_dir", tmp_path)
            code = code.replace(f'"{name}"', repr(str(tmp_path)))
    exec(code.replace('"runs/demo"', repr(str(demo_model))), {})


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("slots", [RnnTaggerConfig, SlotOptions]),
        ("pointers", [PointerNetConfig]),
        ("nse", [NSEConfig]),
        ("translation", [NSESeq2SeqConfig]),
    ],
)
def test_every_option_is_documented_with_its_default(name, classes):
    page = (ROOT / f"docs/{name}.md").read_text("utf-8")
    for option in (option for own in classes for option in dataclasses.fields(own)):
        default = "" if option.default is None else f" `?{str(option.default).lower()}`? "
        assert "help" not in option.metadata or re.search(rf"\| `{option.name}` \|{default}", page), option.name


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("training/recipes/*.yaml")), ids=lambda path: path.stem)
def test_recipes_are_valid(recipe):
    task = TASKS[re.search(r"^task: (\w+)", recipe.read_text("utf-8"), re.MULTILINE)[1]]
    assert parse_settings(task, ["--recipe", str(recipe), "--output_dir", "out"]).card


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([\w./-]*[./][\w./-]*)?(?:#([\w-]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if heading else []
        assert not heading or heading in [own.lower().replace(" ", "-").replace("'", "") for own in headings], heading
