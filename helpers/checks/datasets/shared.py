GLOBAL = "You draw from a global generator. Pass `generator=` to every random call."
