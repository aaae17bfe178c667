-- +goose Up
-- Times are Unix milliseconds.

-- A phone's latest sign-in code. Both are keyed hashes.
CREATE TABLE codes (
    phone      BYTEA PRIMARY KEY,
    code       BYTEA NOT NULL,
    expires    BIGINT NOT NULL,
    guesses    BIGINT NOT NULL, -- at this code
    misses     BIGINT NOT NULL, -- at any code, until window_end
    window_end BIGINT NOT NULL
);
CREATE INDEX codes_expires ON codes (expires);

CREATE TABLE campaigns (
    id         TEXT PRIMARY KEY,
    body       TEXT NOT NULL,
    recipients BIGINT NOT NULL,
    queued     BIGINT NOT NULL, -- how many of them the bus has confirmed
    started    BIGINT NOT NULL,
    due        BIGINT           -- NULL once all are queued
);
CREATE INDEX campaigns_due ON campaigns (due) WHERE due IS NOT NULL;

-- +goose Down
DROP TABLE campaigns;
DROP TABLE codes;
