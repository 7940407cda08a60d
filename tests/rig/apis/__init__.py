"""The model APIs, one a module, each with the same four functions.

`read(path, body)` gives a Request. `tool_for(action, request)` names the harness's own tool for an action.
`events(request, answer)` gives the server-sent events of an answer, and `whole` the same without streaming.
"""
