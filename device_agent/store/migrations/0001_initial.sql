-- Small typed records, as JSON: settings, the roster, facts about chats, grants, friends and the like.
CREATE TABLE records (
    kind TEXT NOT NULL,
    key  TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;

-- `peer` is a device id, or '' for this device.
CREATE TABLE counters (
    peer     TEXT PRIMARY KEY,
    next_out INTEGER NOT NULL DEFAULT 1,
    next_in  INTEGER NOT NULL DEFAULT 1,
    floor_in INTEGER NOT NULL DEFAULT 1
) WITHOUT ROWID;

CREATE TABLE outbox (
    number    INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    peer      TEXT NOT NULL,
    seq       INTEGER NOT NULL,
    chat      TEXT NOT NULL,
    mail      BLOB NOT NULL,
    from_chat TEXT,
    shown_to  TEXT NOT NULL,
    state     TEXT NOT NULL,
    why       BLOB,
    revision  INTEGER NOT NULL DEFAULT 0,
    attempts  INTEGER NOT NULL DEFAULT 0,
    tried_at  REAL,
    due_at    REAL,
    ended_at  REAL
);
CREATE INDEX outbox_open ON outbox (peer, seq) WHERE ended_at IS NULL;
CREATE INDEX outbox_due ON outbox (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_to ON outbox (chat) WHERE peer != '';
CREATE INDEX outbox_from ON outbox (from_chat) WHERE from_chat IS NOT NULL;

CREATE TABLE inbox (
    number     INTEGER PRIMARY KEY,
    peer       TEXT NOT NULL,
    id         TEXT NOT NULL,
    seq        INTEGER NOT NULL,
    chat       TEXT NOT NULL,
    mail       BLOB NOT NULL,
    state      TEXT NOT NULL,
    why        BLOB,
    revision   INTEGER NOT NULL DEFAULT 1,
    expires_at REAL NOT NULL,
    handed     INTEGER NOT NULL DEFAULT 0,  -- a hand-over began, and its outcome is not recorded
    released   INTEGER NOT NULL DEFAULT 0,  -- the person let it through a hold
    in_turn    INTEGER NOT NULL DEFAULT 0,  -- delivered, and the turn that took it has not ended
    reply      TEXT,
    ended_at   REAL,
    UNIQUE (peer, id)
);
CREATE INDEX inbox_by_chat ON inbox (chat);
CREATE INDEX inbox_open ON inbox (chat, number) WHERE ended_at IS NULL;
CREATE INDEX inbox_expiry ON inbox (expires_at) WHERE ended_at IS NULL AND NOT handed;
CREATE INDEX inbox_held ON inbox (number) WHERE state = 'held';
CREATE INDEX inbox_in_turn ON inbox (chat) WHERE in_turn;

-- Transcripts of chats whose harness keeps none that we can read.
CREATE TABLE turns (
    number INTEGER PRIMARY KEY,
    chat   TEXT NOT NULL,
    prompt TEXT NOT NULL,
    reply  TEXT,
    files  BLOB
);
CREATE INDEX turns_by_chat ON turns (chat, number);

-- One row for each act that counts toward a limit.
CREATE TABLE usage (
    counter TEXT NOT NULL,
    chat    TEXT NOT NULL,
    act     TEXT NOT NULL,
    at      REAL NOT NULL,
    PRIMARY KEY (chat, counter, act)
) WITHOUT ROWID;

CREATE TABLE activity (
    number INTEGER PRIMARY KEY,
    at     REAL NOT NULL,
    name   TEXT NOT NULL,
    actor  TEXT NOT NULL,
    chat   TEXT,
    target TEXT,
    target_chat TEXT,
    refusal TEXT,
    detail TEXT
);
CREATE INDEX activity_by ON activity (chat) WHERE chat IS NOT NULL;
CREATE INDEX activity_on ON activity (target_chat) WHERE target_chat IS NOT NULL;
