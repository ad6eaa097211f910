name: backsearch
version: 0.6.0
description: Search and read the web as it was on a date, with a pinned cutoff, replay and an audit.
kind: standalone
# Hermes already ships our dependencies, so there is nothing to install into its environment.
python_runtime: external
provides_tools: [backsearch, backfetch]
provides_hooks: [pre_llm_call, transform_llm_output, post_llm_call, on_session_end, subagent_start, transform_tool_result]
provides_middleware: [llm_request, llm_execution, tool_execution]
requires_env:
  - name: OPENREWARD_API_KEY
    description: OpenReward key for BackSearch, which bills each request
    url: https://openreward.ai/
    secret: true
config_schema:
  as_of:
    type: string
    default: none
    description: Pin every conversation at this date (YYYY-MM-DD), or none.
  allow_tools:
    type: array
    default: []
    description: More tools that a pinned conversation may use, by name or glob.
  blocked_domains:
    type: array
    description: Hosts that never appear in results, subdomains included. Unset, a study blocks Polymarket, Kalshi, Manifold and Metaculus.
  corpus:
    type: array
    description: Corpora to search, such as cc_news, or all. Unset, a chat searches all and a study cc_news.
  store:
    type: string
    default: ""
    description: The SQLite file of replies and calls. Empty means plugin-data/backsearch/store.sqlite.
  cache:
    type: string
    default: "on"
    description: on reuses settled replies, replay never asks the service, off always asks.
  replay_of:
    type: string
    default: ""
    description: The recorded session that a replay follows. Empty means the latest to make its first request.
  max_lookups:
    type: integer
    description: Most billable answers in one conversation. Unset means no limit.
  model_cutoff:
    type: string
    default: ""
    description: When the model's training ended (YYYY-MM or a day), or ignore. Empty asks Hermes's catalogue.
