"""Record what transformers makes of conversations.py: the text and its ids, or null where it refuses.

Run in the oracles' environment: python -m tests.text.make_chats
"""

import json
from pathlib import Path

import jinja2
import transformers

from tests.text.conversations import CONVERSATIONS, TEMPLATES

DATA = Path(__file__).parent / "data"


def applied(tokenizer, template, messages, variables):
    options = {"chat_template": template, "add_generation_prompt": True} | variables
    try:
        text = tokenizer.apply_chat_template(messages, tokenize=False, **options)
    except (jinja2.TemplateError, TypeError):
        return None
    return {"text": text, "ids": tokenizer.apply_chat_template(messages, return_dict=False, **options)}


def main():
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(DATA / "qwen.json"), bos_token="<|endoftext|>", eos_token="<|im_end|>"
    )
    results = {
        name: {
            case: applied(tokenizer, template, *conversation)
            for case, conversation in CONVERSATIONS.items()
            if name != "expressions" or case == "one"
        }
        for name, template in TEMPLATES.items()
    }
    (DATA / "chats.json").write_text(json.dumps(results, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
