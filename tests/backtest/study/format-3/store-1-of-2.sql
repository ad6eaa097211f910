PRAGMA application_id = 1114329970;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE ledger (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, conversation TEXT NOT NULL, session TEXT NOT NULL,
        parent_session TEXT, kind TEXT NOT NULL, pin TEXT, detail TEXT NOT NULL
    );
INSERT INTO "ledger" VALUES(1,'2026-12-29T12:29:00.442+00:00','episode-05deae7bc1624998','episode-05deae7bc1624998',NULL,'turn_start','2026-01-15','{"turn": "380ac4c9cc05", "fresh": true}');
INSERT INTO "ledger" VALUES(2,'2026-12-29T12:29:00.458+00:00','episode-05deae7bc1624998','episode-05deae7bc1624998',NULL,'turn_end','2026-01-15','{"turn": "380ac4c9cc05", "answered": false, "calls": 0, "models": [{"model": "scripted", "provider": "custom", "cutoff": "2025-03-31", "released": null}], "receipts": null, "had_additions": false}');
INSERT INTO "ledger" VALUES(3,'2026-12-29T12:29:00.471+00:00','episode-05deae7bc1624998','episode-05deae7bc1624998',NULL,'spoiled','2026-01-15','{"reason": "the model''s provider failed: HTTP 400: Invented refusal."}');
INSERT INTO "ledger" VALUES(4,'2026-12-29T12:29:00.839+00:00','episode-ba52ca5a15fb43ed','episode-ba52ca5a15fb43ed',NULL,'turn_start','2026-01-15','{"turn": "70e965a36db3", "fresh": true}');
INSERT INTO "ledger" VALUES(5,'2026-12-29T12:29:00.849+00:00','episode-ba52ca5a15fb43ed','episode-ba52ca5a15fb43ed',NULL,'turn_end','2026-01-15','{"turn": "70e965a36db3", "answered": false, "calls": 0, "models": [{"model": "scripted", "provider": "custom", "cutoff": "2025-03-31", "released": null}], "receipts": null, "had_additions": false}');
INSERT INTO "ledger" VALUES(6,'2026-12-29T12:29:00.875+00:00','episode-ba52ca5a15fb43ed','episode-ba52ca5a15fb43ed',NULL,'spoiled','2026-01-15','{"reason": "the model ran out of tokens before it had answered"}');
CREATE TABLE replies (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL, time TEXT NOT NULL, conversation TEXT NOT NULL,
        reuse TEXT NOT NULL, reply TEXT NOT NULL
    );
CREATE TABLE requests (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL, time TEXT NOT NULL, conversation TEXT NOT NULL,
        pin TEXT, request TEXT NOT NULL
    );
CREATE TABLE results (sha256 TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE INDEX replies_by_key ON replies (key);
CREATE INDEX ledger_by_conversation ON ledger (conversation);
CREATE INDEX ledger_by_session ON ledger (session) WHERE session != conversation
    ;
CREATE INDEX requests_by_key ON requests (key);
CREATE INDEX replies_of_format_1 ON replies (id) WHERE substr(reply, 1, 10) != '{"request"';
COMMIT;
