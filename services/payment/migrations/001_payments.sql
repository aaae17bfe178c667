-- +goose Up
-- Times are Unix milliseconds.
CREATE TABLE payments (
    order_id   TEXT   PRIMARY KEY,
    channel    TEXT   NOT NULL,
    cents      BIGINT NOT NULL,
    state      TEXT   NOT NULL,
    heard      TEXT   NOT NULL, -- the channel's latest word
    tries      BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    due        BIGINT,          -- when any replica may take it up; NULL once it is final
    trace      TEXT   NOT NULL
);
-- Only unsettled payments are indexed, so polling costs the same whatever the history.
CREATE INDEX payments_due ON payments (due) WHERE due IS NOT NULL;

CREATE TABLE slow_channels (
    channel TEXT PRIMARY KEY
);
