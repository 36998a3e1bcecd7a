"""Conversations that are hard on chat templates, and small templates that use what real ones do."""

from pathlib import Path

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": 'Tells the "weather" <now>, in \u00b0C.\nIt\'s free.',
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "Such as \u6771\u4eac", "enum": ["Oslo", "Lima"]},
                "days": {
                    "type": "array",
                    "items": {"type": "integer"},
                    "description": "Which",
                    "default": None,
                },
                "margin": {"type": "number", "description": "How far off", "minimum": 0.5},
            },
            "required": ["city"],
        },
    },
}
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}


def turns(*contents, system=None):
    first = [] if system is None else [{"role": "system", "content": system}]
    return first + [
        {"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(contents)
    ]


# Messages, and the template's variables.
CONVERSATIONS = {
    "one": (turns("Hello"), {}),
    "system": (turns("Why?", system="Be brief."), {}),
    "spaces": (turns("  a\n\nb \n", "\n c\t", "\u3000d\xa0", system=" s "), {}),
    "scripts": (turns("na\u00efve \u4e16\u754c \U0001f41f", "e\u0301", 'it\'s "so" \\n'), {}),
    "code": (turns("{{ 1 + 1 }} {% if x %} {# y #}", "{}", "%s"), {}),
    "empty": (turns("", "", ""), {}),
    "thoughts": (turns("2+2?", "<think>\nEasy.\n</think>\n\n4", "3+3?"), {"enable_thinking": False}),
    "answered": (turns("2+2?", "<think>\nEasy.\n</think>\n\n4"), {}),
    "two_users": (turns("a") + turns("b"), {}),
    "parts": (
        [{"role": "user", "content": [{"type": "text", "text": " a"}, {"type": "text", "text": "b"}]}],
        {},
    ),
    "tools": (
        [
            *turns("Rain?", system="Use tools."),
            {"role": "assistant", "content": "", "tool_calls": [CALL]},
            {"role": "tool", "content": '{"rain": true}', "tool_call_id": "abcdefghi", "name": "weather"},
        ],
        {"tools": [WEATHER]},
    ),
}

TEMPLATES = {path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("data/templates/*"))}
