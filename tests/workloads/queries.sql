-- Much of SQLite in one script, with the same output in every run. It expects a table `size(n)`.
CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT UNIQUE, region INT CHECK (region < 7));
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INT REFERENCES customers ON DELETE CASCADE, total REAL, note TEXT);
CREATE TABLE log(entry TEXT);
CREATE TRIGGER large AFTER INSERT ON orders WHEN new.total > 120 BEGIN INSERT INTO log VALUES (json_object('id', new.id)); END;
PRAGMA foreign_keys = ON;
BEGIN;
INSERT INTO customers SELECT value, printf('customer %04d', value), value % 7 FROM generate_series(1, (SELECT n / 4 FROM size));
WITH RECURSIVE numbers(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers, size WHERE i < n)
INSERT INTO orders SELECT i, 1 + i * 7919 % (n / 4), i * 37 % 1000 / 8.0, 'note ' || hex(i * i) FROM numbers, size;
COMMIT;
CREATE INDEX by_customer ON orders(customer, total);
SELECT region, count(*), round(avg(total), 3), max(name) FROM orders JOIN customers ON customer = customers.id GROUP BY region;
SELECT id, rank() OVER (PARTITION BY customer % 3 ORDER BY total DESC, id) AS place FROM orders ORDER BY place, id LIMIT 9;
SELECT count(*), sum(entry ->> 'id') FROM log;
SAVEPOINT trial;
DELETE FROM customers WHERE region = 3;
SELECT count(*) FROM orders WHERE note LIKE '%31%' OR customer IN (SELECT id FROM customers WHERE name GLOB '*[25]');
ROLLBACK TO trial;
RELEASE trial;
INSERT INTO customers VALUES (1, 'again', 1) ON CONFLICT (id) DO UPDATE SET name = upper(name) RETURNING name;
UPDATE orders SET note = date('2000-01-01', '+' || id || ' days') WHERE id % 5 = 0;
SELECT max(note) FROM orders WHERE id % 5 = 0;
PRAGMA integrity_check;
