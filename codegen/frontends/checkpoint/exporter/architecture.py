"""Finds transformers' own class and config for a checkpoint. No code of the checkpoint's is ever run."""

from pathlib import Path

import transformers
from checkpoint_files import read_json
from refusal import Refusal, one_line
from transformers import PreTrainedConfig, PreTrainedModel


def read_architecture(folder: Path) -> tuple[type[PreTrainedModel], PreTrainedConfig, list[str]]:
    """The class, its config, and warnings."""
    settings = read_json(folder / "config.json")
    family = settings["model_type"]
    if family not in transformers.CONFIG_MAPPING:
        if "auto_map" in settings:
            raise Refusal(f"{family} needs the code in its own folder (trust_remote_code), which Ingot never runs")
        raise Refusal(f"transformers {transformers.__version__} has no model of the family {family}")
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise Refusal(f"{folder / 'config.json'} is not a valid {family} config ({one_line(error)})") from error
    # The tool reads quantised layers itself, so transformers is to build plain ones.
    for part in (config, config.get_text_config()):
        vars(part).pop("quantization_config", None)
    if config.is_encoder_decoder:
        raise Refusal(f"{family} is an encoder-decoder, and only causal language models can generate")
    has_code = "AutoModelForCausalLM" in settings.get("auto_map", ())
    warnings = [f"the model's own code is not run: this is transformers' {family}"] if has_code else []
    for classes in (transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING):
        if type(config) in classes:
            model_class = classes[type(config)]
            is_text_part = model_class.config_class is config.sub_configs.get("text_config")
            return model_class, config.get_text_config() if is_text_part else config, warnings
    raise Refusal(f"{family} is not a causal language model, and only those can generate")
