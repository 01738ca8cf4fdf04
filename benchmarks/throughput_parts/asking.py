"""The user's task: one request for each record."""


async def ask(record, servers):
    return {"reply": await servers["llm"].chat([{"role": "user", "content": record["text"]}])}
