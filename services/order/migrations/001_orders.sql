-- +goose Up

CREATE TABLE orders (
    id          TEXT PRIMARY KEY,
    customer    TEXT   NOT NULL,
    phone       TEXT   NOT NULL,
    fingerprint TEXT   NOT NULL,
    lines       TEXT   NOT NULL, -- JSON
    total_cents BIGINT NOT NULL,
    address     TEXT   NOT NULL,
    channel     TEXT   NOT NULL,
    trace       TEXT   NOT NULL,
    state       TEXT   NOT NULL, -- what the customer sees
    step        TEXT   NOT NULL, -- what is left to do
    placed      BIGINT NOT NULL, -- Unix milliseconds, like the next two
    changed     BIGINT NOT NULL,
    due         BIGINT           -- when any replica may take the step; NULL once done
);
CREATE INDEX orders_by_customer ON orders (customer, placed, id);
-- Finished orders leave this index, so finding work costs the same however long the history is.
CREATE INDEX orders_due ON orders (step, due) WHERE due IS NOT NULL;

-- Spooled orders that lost to a different order with the same id.
CREATE TABLE conflicts (
    id       TEXT PRIMARY KEY,
    customer TEXT NOT NULL,
    dropped  TEXT NOT NULL -- JSON
);
