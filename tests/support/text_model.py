"""Language models with a tokenizer: a tiny one made here and, with INGOT_PRETRAINED=1, a real one."""

import json
import os
import shutil
import sys

import tokenizers
import torch
import transformers
from harness import ROOT, TOOL, ingot
from serving_harness import python_package

PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{% for message in messages %}<s>{{ message.role[0] }} {{ message.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>a {% endif %}"
)


def tiny_tokenizer(size=160):
    """Its tokens are bytes: printable ASCII, and halves of the Greek letters, so a random model splits characters."""
    pieces = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    text = "".join(map(chr, [*range(32, 127), 10, *range(0x391, 0x3A2), *range(0x3B1, 0x3CA)]))
    letters = list(dict.fromkeys(pieces.pre_tokenize_str(text)[0][0]))
    leads = pieces.pre_tokenize_str("\u03b1")[0][0][0]
    # These end in the first half of a letter, which makes it likely that a second half follows one.
    vocabulary = ["<pad>", "<s>", "</s>", *letters, *(letter + leads for letter in letters[33:])][:size]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({token: i for i, token in enumerate(vocabulary)}, []))
    backend.pre_tokenizer, backend.decoder = pieces, tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


class TextModel:
    """A float32 bundle, beside transformers' own model of it."""

    def __init__(self, path, reference):
        self.path, self.reference = path, reference
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(path / "text")

    @classmethod
    def tiny(cls, language_model, folder):
        path = shutil.copytree(language_model.path, folder / "tiny")
        tiny_tokenizer().save_pretrained(path / "text")
        return cls(path, language_model.reference)

    @classmethod
    def pretrained(cls, folder, target):
        ingot("compile", PRETRAINED, "-o", folder / "pretrained", "--target", target, "--dtype", "f32")
        reference = transformers.AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=torch.float32)
        return cls(folder / "pretrained", reference)

    def copy(self, folder, without=(), **generation_config):
        """The bundle, without the text files that match the patterns, and with more in its generation_config.json."""
        path = shutil.copytree(self.path, folder / self.path.name, ignore=shutil.ignore_patterns(*without))
        file = path / "text/generation_config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | generation_config))
        return path

    def prompt(self, messages):
        """Plain text, or a conversation."""
        if isinstance(messages, str):
            return self.tokenizer.encode(messages)
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)

    def greedy_tokens(self, messages, count, **options):
        prompt = torch.tensor([self.prompt(messages)])
        tokens = self.reference.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=count, do_sample=False, **options
        )
        return tokens[0, prompt.shape[1] :].tolist()

    def greedy(self, messages, count, **options):
        return self.tokenizer.decode(self.greedy_tokens(messages, count, **options), skip_special_tokens=True)


def said(role, content):
    return {"role": role, "content": content}


def users_environment(*packages):
    """For `ingot chat` and `ingot serve`. The checkout's own script needs no help in finding the packages."""
    if str(ROOT / "ingot") == TOOL and "INGOT_PYTHON" not in os.environ:
        return dict(os.environ)
    paths = os.pathsep.join(map(str, [python_package(), *packages]))
    return os.environ | {"INGOT_PYTHON": sys.executable, "PYTHONPATH": paths}
