CREATE TABLE numbers (n int);
INSERT INTO numbers VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE millstream_progress (sink bigint, writer bigint, generation bigint NOT NULL, batch bigint NOT NULL, PRIMARY KEY (sink, writer));
INSERT INTO millstream_progress VALUES (-4902936055413788410,0,1,1);
