CREATE TABLE sales (
    product text,
    minute timestamptz,
    orders bigint NOT NULL,
    cents bigint NOT NULL CHECK (cents >= 0),
    PRIMARY KEY (product, minute)
);

CREATE TABLE unreadable_orders (place jsonb, cause text, bytes bytea, is_cut boolean);
