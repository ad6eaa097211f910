-- A store in format 1, holding invented replies.
BEGIN TRANSACTION;
CREATE TABLE ledger (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, conversation TEXT NOT NULL, session TEXT NOT NULL,
        parent_session TEXT, kind TEXT NOT NULL, pin TEXT, detail TEXT NOT NULL
    );
INSERT INTO "ledger" VALUES(1,'2026-12-25T06:20:47.877+00:00','recorded','recorded',NULL,'turn_start','2026-01-15','{"turn": "90285f559aa9"}');
INSERT INTO "ledger" VALUES(2,'2026-12-25T06:20:47.945+00:00','recorded','recorded',NULL,'call','2026-01-15','{"tool": "backsearch", "requested_as_of": "2026-01-15", "as_of": "2026-01-15", "partial": false, "delivered": [{"url": "https://example.com/a", "crawl_date": "2026-01-10T08:00:00Z", "text_sha256": "153df338d56374eefaf98979f307cb13b5f0f6a0812e62c7d54a783108b58933"}], "failures": [], "arguments": {"query": "Veldmark rate", "as_of": "2026-01-15"}, "outcome": "ok", "billed": 1, "lookups": 1, "from_store": false, "withheld": [], "seconds": 0.0407}');
INSERT INTO "ledger" VALUES(3,'2026-12-25T06:20:47.951+00:00','recorded','recorded',NULL,'call','2026-01-15','{"tool": "backfetch", "requested_as_of": "2026-01-15", "as_of": "2026-01-15", "partial": false, "delivered": [{"url": "https://example.com/a", "crawl_date": "2026-01-10T08:00:00Z", "text_sha256": "1e5c086bed55c267917b414be4023484cd184f66c135edeb6155b2c265e21731"}], "failures": [], "arguments": {"url": "https://example.com/a", "as_of": "2026-01-15"}, "outcome": "ok", "billed": 1, "lookups": 1, "from_store": false, "withheld": [], "seconds": 0.0063}');
INSERT INTO "ledger" VALUES(4,'2026-12-25T06:20:47.958+00:00','recorded','recorded',NULL,'call','2026-01-15','{"tool": "backfetch", "requested_as_of": "2026-01-15", "as_of": "2026-01-15", "partial": false, "delivered": [], "failures": [{"code": "no_capture", "status": null, "cause": "The archive has no capture of this URL as of that date."}], "arguments": {"url": "https://example.com/a/missing", "as_of": "2026-01-15"}, "outcome": "no_capture", "billed": 0, "lookups": 0, "from_store": false, "withheld": [], "seconds": 0.0063}');
INSERT INTO "ledger" VALUES(5,'2026-12-25T06:20:47.961+00:00','recorded','recorded',NULL,'tool','2026-01-15','{"tool": "terminal", "allowed": false}');
INSERT INTO "ledger" VALUES(6,'2026-12-25T06:20:47.965+00:00','recorded','recorded',NULL,'turn_end','2026-01-15','{"turn": "90285f559aa9"}');
CREATE TABLE replies (
        id INTEGER PRIMARY KEY, key BLOB NOT NULL, time TEXT NOT NULL, conversation TEXT NOT NULL,
        reuse TEXT NOT NULL, reply TEXT NOT NULL
    );
INSERT INTO "replies" VALUES(1,X'C29280FC20922B1860901459F1845836F26B7A798BF247186BF5856DFC977249','2026-12-25T06:20:47.943+00:00','recorded','always','{"hits":[{"url":"https://example.com/a","title":"Title a","host":"example.com","crawl_date":"2026-01-10T08:00:00Z","snippet":"Snippet a"}]}');
INSERT INTO "replies" VALUES(2,X'A6CA66AB05B73D009424ABF485236686CEB65FDBEC85C421587E861A0B7C737F','2026-12-25T06:20:47.951+00:00','recorded','always','{"pages":[{"url":"https://example.com/a","crawl_date":"2026-01-10T08:00:00Z","text":"The page."}]}');
INSERT INTO "replies" VALUES(3,X'DCAF22A33F1C6CB190FB6CFDA163389AF7F8C07AF833406FDC1346764F98153B','2026-12-25T06:20:47.957+00:00','recorded','replay','{"pages":[]}');
CREATE INDEX replies_by_key ON replies (key);
CREATE INDEX ledger_by_conversation ON ledger (conversation);
CREATE INDEX ledger_by_session ON ledger (session) WHERE session != conversation;
COMMIT;
PRAGMA application_id = 1114329970;
PRAGMA user_version = 1;
