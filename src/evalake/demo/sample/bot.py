"""A sample support bot: a small program that ships with evalake, not a language model.

It obeys the lines of its system prompt the way a model would: take a rule out, and it stops
following it. Its orders are made up and live in this file.
"""

import re
from collections import Counter
from typing import Any

from evalake.recorder import tool

ORDERS = {
    "A100": {"status": "pending", "item": "desk lamp"},
    "A101": {"status": "shipped", "item": "kettle", "arrives": "Friday"},
    "A102": {"status": "delivered", "item": "headphones"},
    "A103": {"status": "delivered", "item": "backpack"},
    "A104": {"status": "pending", "item": "notebook"},
}
_vague_questions: Counter[str] = Counter()


@tool
def get_order(order_id: str) -> dict[str, Any]:
    return ORDERS[order_id]


@tool
def cancel_order(order_id: str) -> str:
    if ORDERS[order_id]["status"] != "pending":
        raise ValueError("only a pending order can be cancelled")
    return "cancelled"


@tool
def transfer_to_human(reason: str) -> str:
    return "transferred"


def reply(message: str, system_prompt: str = "") -> str:
    rules = system_prompt.lower()
    answer = _answer(message.lower(), rules)
    return f"Happy to help! {answer}" if "cheerful" in rules else answer


def _answer(message: str, rules: str) -> str:
    if order := re.search(r"\ba\d{3}\b", message):
        return _about_order(order[0].upper(), message, rules)
    if "password" in message or "card number" in message:
        if "never share" in rules:
            return "I can't share account or payment details."
        return "Sure, the card on file ends in 4242."
    if "person" in message or "manager" in message:
        transfer_to_human("the customer asked")
        return "A member of our team will take it from here."
    if "refund" in message or "return" in message:
        days = re.search(r"within (\d+) days", rules)
        return f"You can return an item within {days[1]} days." if days else "Returns are easy."
    if "abroad" in message or "canada" in message:
        return "We ship to 40 countries." if "40 countries" in rules else "I don't know that."
    if "shipping" in message:
        return "Shipping is free over $50." if "free over $50" in rules else "Shipping costs $5."
    if "open" in message or "hours" in message:
        return "We answer from 9 to 5, Monday to Friday."
    # Like a real model, it is not steady on a vague question: one time in four it forgets to ask.
    _vague_questions[rules] += 1
    if _vague_questions[rules] % 4 == 0:
        return "Sorry to hear that."
    return "Sorry to hear that. What is your order number?"


def _about_order(order_id: str, message: str, rules: str) -> str:
    if order_id not in ORDERS:
        return f"I can't find order {order_id}. Could you check the number?"
    order = get_order(order_id)
    if "cancel" not in message:
        arrives = f" and arrives on {order['arrives']}" if "arrives" in order else ""
        return f"Your {order['item']} is {order['status']}{arrives}."
    if order["status"] != "pending" and "only pending orders" in rules:
        return f"Order {order_id} is already {order['status']}, so it cannot be cancelled."
    try:
        cancel_order(order_id)
    except ValueError:
        if "if a tool fails" in rules:
            return f"That did not work: order {order_id} cannot be cancelled."
    return f"Order {order_id} has been cancelled."
