"""Chats with a language model, a line at a time: chat.py MODEL. Its tokenizer lies beside it."""

import sys

import sprat


def main(model: str) -> None:
    generator = sprat.Generator(model)
    messages = []
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        # The generator keeps its cache, so the model reads only the new turn.
        answer = generator.stream(messages, max_tokens=256, temperature=0, drop_oldest=True)
        for piece in answer:
            print(piece, end="", flush=True)
        print()
        messages.append({"role": "assistant", "content": answer.result.text})


if __name__ == "__main__":
    main(*sys.argv[1:])
