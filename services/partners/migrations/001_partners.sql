-- +goose Up
-- Each channel knows only its own keys, so an order sent to two channels is charged by both.
CREATE TABLE charges (
    order_id TEXT   NOT NULL,
    channel  TEXT   NOT NULL,
    cents    BIGINT NOT NULL,
    status   TEXT   NOT NULL,
    lands_at BIGINT NOT NULL,
    PRIMARY KEY (order_id, channel)
);
CREATE INDEX charges_processing ON charges (lands_at) WHERE status = 'processing';

-- Nothing here is unique: the ledger has to be able to show a double charge.
CREATE TABLE ledger (
    order_id TEXT   NOT NULL,
    kind     TEXT   NOT NULL,
    cents    BIGINT NOT NULL,
    channel  TEXT   NOT NULL
);
CREATE INDEX ledger_by_order ON ledger (order_id);

CREATE TABLE parcels (
    number    TEXT   PRIMARY KEY,
    order_id  TEXT   NOT NULL,
    carrier   TEXT   NOT NULL,
    address   TEXT   NOT NULL,
    booked_at BIGINT NOT NULL
);
CREATE INDEX parcels_by_order ON parcels (order_id);

CREATE TABLE messages (
    sender_key  TEXT   PRIMARY KEY,
    phone       TEXT   NOT NULL,
    body        TEXT   NOT NULL,
    received_at BIGINT NOT NULL
);
CREATE INDEX messages_by_phone ON messages (phone, received_at);
CREATE INDEX messages_by_age ON messages (received_at);
