-- The store of two chats of version 0.5.0, holding invented replies.
BEGIN TRANSACTION;
CREATE TABLE ledger (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, conversation TEXT NOT NULL, session TEXT NOT NULL,
        parent_session TEXT, kind TEXT NOT NULL, pin TEXT, detail TEXT NOT NULL
    );
INSERT INTO "ledger" VALUES(1,'2026-12-31T05:24:27.700+00:00','marked','marked',NULL,'turn_start','2026-01-13','{"turn": "c2fc92725934", "fresh": true, "origin": "mark", "store": "/tmp/hermes-home/plugin-data/backsearch/store.sqlite", "cache": "on"}');
INSERT INTO "ledger" VALUES(2,'2026-12-31T05:24:28.276+00:00','marked','marked',NULL,'call','2026-01-13','{"tool": "backsearch", "arguments": {"query": "Veldmark rate", "k": 1}, "requested_as_of": null, "as_of": "2026-01-13", "outcome": "ok", "partial": false, "billed": 1, "lookups": 1, "from_store": false, "seconds": 0.1211, "delivered": [{"url": "https://news.example.com/veldmark/rate-decision", "crawl_date": "2026-01-12T09:00:00Z", "text_sha256": "80ff26cc293ec90f52ff0dda38485efde64d252cdc95cd66a59ec9f1d9609e36"}], "withheld": [], "failures": [], "turn": "c2fc92725934", "request": "search:92d40b9810442c55", "answered": ["search:92d40b9810442c55"], "pages_read": 0, "billed_fetches": 0, "asked": [{"endpoint": "http://127.0.0.1:42695/search", "request": {"query": "Veldmark rate", "as_of": "2026-01-13", "k": 1}, "reply": "c88ac2f04dde8b77d903dfd808772f290f3e34ebe7a96471e6e9efe7615d3add:876d14b05b4b980e", "failure": null, "cost": 1, "is_fallback": false}], "settings": {"blocked_domains": [], "corpus": [], "cache": "on", "max_lookups": null}, "replay_of": null, "result_sha256": "76b2dcf72cd1abcaf67a3fd8ac03d1a2e4e6a68bb44f73e28595a0d239ab2a5b", "refused_key": null}');
INSERT INTO "ledger" VALUES(3,'2026-12-31T05:24:28.356+00:00','marked','marked',NULL,'turn_end','2026-01-13','{"turn": "c2fc92725934", "answered": true, "calls": 1, "models": [{"model": "scripted", "provider": "custom", "cutoff": "2025-03-31", "released": null}], "receipts": ["user:25:b3ee:0ed40012e6be3cf163028d28906e6519", "tool:485:5d8a:76b2dcf72cd1abcaf67a3fd8ac03d1a2", "model:13:9d21:4ee1469ca5b0007e2d8436363a03fb46"], "had_additions": false}');
INSERT INTO "ledger" VALUES(4,'2026-12-31T05:24:28.364+00:00','marked','marked',NULL,'turn_start','2026-01-15','{"turn": "be728a8624bd", "fresh": false, "origin": "mark", "store": "/tmp/hermes-home/plugin-data/backsearch/store.sqlite", "cache": "on"}');
INSERT INTO "ledger" VALUES(5,'2026-12-31T05:24:28.441+00:00','marked','marked',NULL,'turn_end','2026-01-15','{"turn": "be728a8624bd", "answered": true, "calls": 0, "models": [{"model": "scripted", "provider": "custom", "cutoff": "2025-03-31", "released": null}], "receipts": ["user:25:1468:85be7822a20db469c6c09f7c054ec622", "model:9:a9bc:a520c8d7fa815467520b6fed1216332d"], "had_additions": false}');
INSERT INTO "ledger" VALUES(6,'2026-12-31T05:24:28.750+00:00','locked','locked',NULL,'turn_start','unreadable','{"turn": "a5466ef64649", "fresh": true, "origin": "mark", "store": "/tmp/hermes-home/plugin-data/backsearch/store.sqlite", "cache": "on"}');
INSERT INTO "ledger" VALUES(7,'2026-12-31T05:24:28.753+00:00','locked','locked',NULL,'spoiled','unreadable','{"reason": "the tools could not be used: The date in the mark must be one full date, with year, month and day. Start a message with the mark [pin YYYY-MM-DD].", "code": "tools_unusable"}');
INSERT INTO "ledger" VALUES(8,'2026-12-31T05:24:28.844+00:00','locked','locked',NULL,'turn_end','unreadable','{"turn": "a5466ef64649", "answered": true, "calls": 0, "models": [{"model": "scripted", "provider": "custom", "cutoff": "2025-03-31", "released": null}], "receipts": ["user:18:7cd:c0fb6a20aff9a747b7f79f36c29b0eec", "model:7:213d:176f92c878cb8f99617ccc5d010ab04d"], "had_additions": false}');
CREATE TABLE replies (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL, time TEXT NOT NULL, conversation TEXT NOT NULL,
        reuse TEXT NOT NULL, reply TEXT NOT NULL
    );
INSERT INTO "replies" VALUES(1,X'C88AC2F04DDE8B77D903DFD808772F290F3E34EBE7A96471E6E9EFE7615D3ADD','2026-12-31T05:24:28.274+00:00','marked','always','{"request":["http://127.0.0.1:42695/search",{"as_of":"2026-01-13","k":1,"query":"Veldmark rate"}],"hits":[{"url":"https://news.example.com/veldmark/rate-decision","title":"Veldmark central bank expected to hold its rate","host":"news.example.com","crawl_date":"2026-01-12T09:00:00Z","publish_date":"2026-01-12","snippet":"The central bank of Veldmark meets on January 22. Economists expect it to hold at 3.25 percent.","corpus":"cc_news"}]}');
CREATE TABLE requests (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL, time TEXT NOT NULL, conversation TEXT NOT NULL,
        pin TEXT, request TEXT NOT NULL
    );
INSERT INTO "requests" VALUES(1,X'C88AC2F04DDE8B77D903DFD808772F290F3E34EBE7A96471E6E9EFE7615D3ADD','2026-12-31T05:24:28.276+00:00','marked','2026-01-13','["http://127.0.0.1:42695/search", {"as_of": "2026-01-13", "k": 1, "query": "Veldmark rate"}]');
CREATE TABLE results (sha256 TEXT PRIMARY KEY, text TEXT NOT NULL);
INSERT INTO "results" VALUES('76b2dcf72cd1abcaf67a3fd8ac03d1a2e4e6a68bb44f73e28595a0d239ab2a5b','{"success": true, "as_of": "2026-01-13", "note": "as_of was set to 2026-01-13, the cutoff that this conversation is pinned to.", "hits": [{"url": "https://news.example.com/veldmark/rate-decision", "title": "Veldmark central bank expected to hold its rate", "snippet": "The central bank of Veldmark meets on January 22. Economists expect it to hold at 3.25 percent.", "host": "news.example.com", "crawl_date": "2026-01-12T09:00:00Z", "publish_date": "2026-01-12", "corpus": "cc_news"}]}');
CREATE INDEX replies_by_key ON replies (key);
CREATE INDEX ledger_by_conversation ON ledger (conversation);
CREATE INDEX ledger_by_session ON ledger (session) WHERE session != conversation
    ;
CREATE INDEX requests_by_key ON requests (key);
CREATE INDEX replies_of_format_1 ON replies (id) WHERE substr(reply, 1, 10) != '{"request"';
COMMIT;
PRAGMA application_id = 1114329970;
PRAGMA user_version = 2;
