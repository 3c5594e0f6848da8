from actiond import Call, Handler


def total(value: object) -> float:
    if isinstance(value, dict):
        return sum(map(total, value.values()))
    if isinstance(value, list):
        return sum(map(total, value))
    return value if isinstance(value, int | float) and not isinstance(value, bool) else 0


class Action(Handler[dict[str, str]]):
    def handle(self, call: Call, params: dict[str, str]) -> object:
        body = {"text": params["text"]} if "text" in params else None
        answer = call.upstream("api").send("POST" if body else "GET", "items", params["id"], json=body).success().json()
        given = {"user": call.user, "attempt": call.attempt, "settings": call.settings, "facts": call.facts}
        return {"sum": total(answer), "name": answer.get("name") if isinstance(answer, dict) else None, **given}
