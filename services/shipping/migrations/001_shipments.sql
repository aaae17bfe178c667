-- +goose Up
CREATE TABLE shipments (
    order_id    TEXT   PRIMARY KEY,
    carrier     TEXT   NOT NULL,
    number      TEXT   NOT NULL DEFAULT '',   -- empty until the carrier has confirmed
    events      TEXT   NOT NULL DEFAULT '[]', -- the last known tracking, as JSON
    event_count BIGINT NOT NULL DEFAULT 0
);

-- What the aggregators have been paid, by hours since 1970.
CREATE TABLE backup_fees (
    hour  BIGINT PRIMARY KEY,
    cents BIGINT NOT NULL
);
