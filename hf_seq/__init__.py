"""Recurrent models as Hugging Face models. Importing the package registers them and their pipelines."""

import transformers
from transformers.pipelines import PIPELINE_REGISTRY

from .allocator import keep_freed_memory
from .checkpoints import bundled
from .data.class_files import load_texts
from .data.flights import generate_flights
from .data.pages import generate_pages
from .data.parallel_files import load_pairs
from .data.phrases import generate_phrases
from .data.point_files import load_points
from .data.point_sets import DataCollatorForPointing, generate_points
from .data.reviews import generate_reviews
from .data.slot_examples import SlotExamples
from .data.slot_files import load_slots
from .data.subword_tokenizer import build_subword_tokenizer
from .data.word_tokenizer import build_word_tokenizer
from .errors import InputError
from .models.configuration_nse import NSEConfig
from .models.configuration_nse_seq2seq import NSESeq2SeqConfig
from .models.configuration_pointer_net import PointerNetConfig
from .models.configuration_rnn_tagger import RnnTaggerConfig
from .models.hub_model import HubModel
from .models.modeling_nse import NSEForSequenceClassification, NSEModel
from .models.modeling_nse_seq2seq import NSEForConditionalGeneration, NSESeq2SeqModel
from .models.modeling_pointer_net import PointerNetModel
from .models.modeling_rnn_tagger import RnnTaggerForTokenClassification, RnnTaggerModel
from .models.nse import NSE, Memory
from .pipelines.classifying import ClassifyingPipeline
from .pipelines.pointing import PointingPipeline
from .pipelines.slot_filling import SlotFillingPipeline
from .pipelines.translating import TranslatingPipeline
from .tasks.classifier_setup import ClassExamples, build_classifier
from .tasks.tagger_setup import build_tagger
from .tasks.translator_setup import PairExamples, build_translator

__version__ = "0.1.0"
__all__ = [
    "NSE",
    "ClassExamples",
    "ClassifyingPipeline",
    "DataCollatorForPointing",
    "InputError",
    "Memory",
    "NSEConfig",
    "NSEForConditionalGeneration",
    "NSEForSequenceClassification",
    "NSEModel",
    "NSESeq2SeqConfig",
    "NSESeq2SeqModel",
    "PairExamples",
    "PointerNetConfig",
    "PointerNetModel",
    "PointingPipeline",
    "RnnTaggerConfig",
    "RnnTaggerForTokenClassification",
    "RnnTaggerModel",
    "SlotExamples",
    "SlotFillingPipeline",
    "TranslatingPipeline",
    "build_classifier",
    "build_subword_tokenizer",
    "build_tagger",
    "build_translator",
    "build_word_tokenizer",
    "bundled",
    "generate_flights",
    "generate_pages",
    "generate_phrases",
    "generate_points",
    "generate_reviews",
    "keep_freed_memory",
    "load_pairs",
    "load_points",
    "load_slots",
    "load_texts",
]


def _register(config_class: type[transformers.PreTrainedConfig], *model_classes: type[HubModel]) -> None:
    transformers.AutoConfig.register(config_class.model_type, config_class)
    config_class.register_for_auto_class()
    for model_class in model_classes:
        auto = next(auto for auto, name in model_class.auto_classes.items() if name == model_class.__name__)
        getattr(transformers, auto).register(config_class, model_class)
        model_class.register_for_auto_class(auto)


_register(RnnTaggerConfig, RnnTaggerModel, RnnTaggerForTokenClassification)
PIPELINE_REGISTRY.register_pipeline(
    "slot-filling", SlotFillingPipeline, transformers.AutoModelForTokenClassification, type="text"
)
_register(NSEConfig, NSEModel, NSEForSequenceClassification)
PIPELINE_REGISTRY.register_pipeline(
    "nse-classification", ClassifyingPipeline, transformers.AutoModelForSequenceClassification, type="text"
)
_register(NSESeq2SeqConfig, NSESeq2SeqModel, NSEForConditionalGeneration)
PIPELINE_REGISTRY.register_pipeline(
    "nse-translation", TranslatingPipeline, transformers.AutoModelForSeq2SeqLM, type="text"
)
_register(PointerNetConfig, PointerNetModel)
PIPELINE_REGISTRY.register_pipeline("pointing", PointingPipeline, transformers.AutoModel)
