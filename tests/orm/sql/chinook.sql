-- One statement a line. Each is compared on every database that accepts it.
SELECT count(*) FROM customer WHERE country = "Brazil" OR Country = "Canada"
SELECT FirstName FROM Customer WHERE "Brazil" = Country
SELECT FirstName FROM Customer WHERE Country IN ("Brazil", "Chile") AND Email LIKE "%.br"
SELECT "Dear " || FirstName || " " || LastName FROM Customer WHERE Country = ("Norway")
SELECT "artists", count(*) FROM Artist UNION SELECT "albums", count(*) FROM Album
SELECT "Rock music" AS kind, count(*) FROM Track WHERE GenreId = 1
SELECT CASE WHEN Total > 10 THEN "big" ELSE "small" END AS size, count(*) FROM Invoice GROUP BY size
SELECT `Name`, [GenreId], "NAME" FROM `genre` WHERE [genre].`genreid` < 3
SELECT T1.Name, count(*) FROM Artist AS T1 JOIN Album AS t2 ON t1.ArtistId = T2.artistid GROUP BY T1.ArtistId, T1.Name HAVING count(*) >= 5
SELECT T1.Title FROM Album AS T1 JOIN Track AS T2 JOIN Genre AS T3 ON T1.AlbumId = T2.AlbumId AND T2.GenreId = T3.GenreId WHERE T3.Name = 'Opera' OR T3.Name = 'Comedy'
SELECT count(*) FROM Album a JOIN Track t ON t.AlbumId = a.AlbumId AND g.GenreId = t.GenreId JOIN Genre g ON g.Name = 'Jazz'
SELECT count(*) FROM Genre g JOIN Track t JOIN Album a JOIN Artist r JOIN MediaType m ON g.GenreId = t.GenreId AND t.AlbumId = a.AlbumId AND a.ArtistId = r.ArtistId AND m.MediaTypeId = t.MediaTypeId
SELECT T1.Title, T1.Name FROM Album T1 JOIN Artist T1 ON AlbumId = 1 AND Name = 'Accept'
SELECT Name, max(Milliseconds) FROM Track
SELECT GenreId, Name, min(Bytes) FROM Track GROUP BY GenreId
SELECT BillingCity, max(Total) FROM Invoice WHERE BillingCountry = 'Hungary'
SELECT InvoiceId, max(Total * 2 + InvoiceId * 0.001) FROM Invoice
SELECT InvoiceId, max(InvoiceDate) FROM Invoice GROUP BY CustomerId
SELECT Name, max(Milliseconds) / 60000.0 FROM Track GROUP BY MediaTypeId
SELECT CAST(SUM(IIF(Country = 'USA', 1, 0)) AS REAL) * 100 / COUNT(*) FROM Customer
SELECT CAST(COUNT(CASE WHEN Composer IS NULL THEN 1 END) AS FLOAT) / COUNT(TrackId) FROM Track
SELECT SUM(Country = 'USA') * 1.0 / COUNT(*), SUM(Country = 'USA') / COUNT(*) FROM Customer
SELECT IIF(SUM(Total) > 100, 'YES', 'NO') FROM Invoice WHERE STRFTIME('%Y', InvoiceDate) = '2022'
SELECT strftime("%Y-%m", InvoiceDate) m, sum(Total) FROM Invoice GROUP BY m ORDER BY m LIMIT 5
SELECT strftime('%Y', HireDate) - strftime('%Y', BirthDate) AS age FROM Employee ORDER BY age DESC
SELECT CAST(strftime('%Y', BirthDate) AS INTEGER) / 10 * 10 d, count(*) FROM Employee GROUP BY 1
SELECT julianday(HireDate) - julianday(BirthDate), date(HireDate, '+1 month', 'start of month') FROM Employee
SELECT (julianday('2030-01-01') - julianday(BirthDate)) / 365, datetime(HireDate), time(HireDate) FROM Employee
SELECT count(*) FROM Invoice WHERE InvoiceDate BETWEEN '2021-01-01' AND '2023-02-01'
SELECT count(*) FROM Invoice WHERE InvoiceDate > '2021-01-01' AND InvoiceDate <= '2024-01-01 00:00:00'
SELECT count(*) FROM Invoice WHERE InvoiceDate LIKE '2022%' OR SUBSTR(InvoiceDate, 1, 7) = '2023-01'
SELECT count(*) FROM Invoice WHERE date(InvoiceDate) = '2021-01-02' OR InvoiceDate < 2022
SELECT EmployeeId FROM Employee WHERE BirthDate = '1962-02-18' OR HireDate = '2002-05-01 00:00:00.0'
SELECT EmployeeId FROM Employee WHERE BirthDate >= '1973-08-29'
SELECT max(InvoiceDate) - min(InvoiceDate) FROM Invoice WHERE 1 IS 1
SELECT Country FROM Customer UNION SELECT Country FROM Employee ORDER BY Country DESC LIMIT 3
SELECT City FROM Customer INTERSECT SELECT City FROM Employee
SELECT ArtistId FROM Artist EXCEPT SELECT ArtistId FROM Album ORDER BY 1 LIMIT 4 OFFSET 2
SELECT t.Name, g.Name FROM Track t JOIN Genre g ON g.GenreId = t.GenreId WHERE TrackId IN (1, 63, 111) UNION SELECT 'a', 'Z' ORDER BY g.Name
SELECT FirstName AS n FROM Customer UNION SELECT LastName FROM Employee ORDER BY LastName LIMIT 4
SELECT c.FirstName AS n FROM Customer c UNION SELECT LastName FROM Employee ORDER BY c.FirstName DESC LIMIT 4
SELECT Country, COUNT(*) FROM Customer GROUP BY 1 UNION SELECT City, count(*) FROM Employee GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 3
SELECT Name FROM Artist UNION SELECT Title FROM Album ORDER BY Name COLLATE NOCASE LIMIT 12
SELECT * FROM (SELECT Name FROM Track ORDER BY Bytes DESC LIMIT 1) a UNION ALL SELECT * FROM (SELECT Name FROM Track ORDER BY Bytes LIMIT 1) b
(SELECT Name FROM Genre ORDER BY 1 LIMIT 2) UNION ALL (SELECT Name FROM MediaType ORDER BY 1 LIMIT 1) ORDER BY 1
SELECT GenreId FROM Genre UNION SELECT 99 INTERSECT SELECT MediaTypeId FROM MediaType
SELECT sum(Total) FROM Invoice UNION ALL SELECT count(*) FROM Invoice UNION ALL SELECT avg(Total) FROM Invoice
SELECT Name FROM Track t WHERE Milliseconds > 9 * (SELECT avg(Milliseconds) FROM Track WHERE GenreId = t.GenreId) / 2 AND GenreId = 2
SELECT Name FROM Artist a WHERE NOT EXISTS (SELECT * FROM Album WHERE ArtistId = a.ArtistId) AND ArtistId < 40
SELECT Title, (SELECT count(*) FROM Track t WHERE t.AlbumId = Album.AlbumId) n FROM Album ORDER BY n DESC, Title LIMIT 3
SELECT AlbumId, (SELECT count(*) FROM Track t WHERE t.AlbumId = a.AlbumId) n FROM Album a WHERE n > 20 AND abs(AlbumId) > 0
SELECT GenreId, (SELECT min(GenreId) FROM Track) g FROM Genre WHERE GenreId = g AND abs(GenreId) > 0
SELECT count(*) FROM Track WHERE TrackId NOT IN (SELECT TrackId FROM InvoiceLine)
SELECT LastName FROM Employee WHERE EmployeeId NOT IN (SELECT ReportsTo FROM Employee)
SELECT InvoiceId FROM Invoice WHERE Total = (SELECT max(Total) FROM Invoice)
SELECT InvoiceId FROM Invoice WHERE (CustomerId, Total) IN (SELECT CustomerId, max(Total) FROM Invoice GROUP BY CustomerId)
SELECT InvoiceId FROM Invoice WHERE Total >= ALL (SELECT Total FROM Invoice)
SELECT CustomerId, sum(Total) AS Total FROM Invoice GROUP BY CustomerId HAVING sum(Total) > 42 ORDER BY Total DESC, 1
SELECT CustomerId, sum(Total) AS spent FROM Invoice GROUP BY 1 HAVING spent > 42.001 ORDER BY -spent, CustomerId
SELECT BillingCountry, count(*) AS InvoiceId FROM Invoice GROUP BY 1 HAVING InvoiceId > 30000 OR count(*) > 30
SELECT BillingCountry, count(*) AS Total FROM Invoice WHERE Total = 0.99 GROUP BY 1 HAVING Total > 2
SELECT -GenreId AS GenreId FROM Genre ORDER BY GenreId LIMIT 3
SELECT -GenreId AS GenreId FROM Genre ORDER BY (GenreId) LIMIT 3
SELECT -GenreId AS GenreId FROM Genre ORDER BY GenreId + 0 LIMIT 3
SELECT Title AS Name FROM Album JOIN Artist USING (ArtistId) ORDER BY Name COLLATE NOCASE LIMIT 3
SELECT substr(Name, 1, 1) AS Name, count(*) FROM Genre GROUP BY substr(Name, 1, 1) ORDER BY Name
SELECT DISTINCT Country FROM Customer ORDER BY length(Country) DESC, Country LIMIT 2, 3
SELECT count(DISTINCT Composer), count(DISTINCT(GenreId)), COUNT(ALL Bytes) FROM Track
SELECT DISTINCT(Country), State FROM Customer WHERE State IS NOT NULL AND NOT Country <> 'USA'
SELECT avg(n), max(n) FROM (SELECT count(*) AS n FROM Track GROUP BY AlbumId) x
SELECT max("count(*)") FROM (SELECT count(*) FROM Track GROUP BY AlbumId)
SELECT Total FROM Invoice ORDER BY Total LIMIT 1 OFFSET (SELECT count(*) / 2 FROM Invoice)
SELECT avg(Bytes) FROM (SELECT Bytes FROM Track ORDER BY Bytes LIMIT 2 - (SELECT count(*) FROM Track) % 2 OFFSET (SELECT (count(*) - 1) / 2 FROM Track)) m
SELECT Name FROM Genre ORDER BY Name LIMIT (SELECT count(*) FROM MediaType)
SELECT sum(Bytes * 1.0 * Bytes), sum(Bytes) * 1.0 * sum(Bytes), avg(Milliseconds * 0.001) FROM Track
SELECT round(avg(Total), 2), round(sum(Total) / count(*), 3), round(sum(Total)), total(Total) FROM Invoice
SELECT round(avg(Total), 2), min(Total) - max(Total), abs(-sum(Total)), sum(DISTINCT Total) FROM Invoice
SELECT sum(l.UnitPrice * Quantity * (1 - 0.075)), sum(t.UnitPrice) / 7 FROM InvoiceLine l JOIN Track t USING (TrackId)
SELECT CAST(Total AS INTEGER), CAST(Total AS TEXT), Total % 2, Total || '$' FROM Invoice WHERE InvoiceId < 5
SELECT CAST(Bytes AS NVARCHAR(20)), CAST('3' AS TINYINT), CAST(PostalCode AS NUMERIC), CAST(Bytes AS DOUBLE) FROM Track, Customer WHERE TrackId = 1 AND CustomerId = 2
SELECT count(*) FROM Customer WHERE PostalCode > 50000 AND SupportRepId = '3'
SELECT count(*) FROM Invoice WHERE Total = '1.98' OR Total BETWEEN '5' AND 6.0
SELECT count(*) FROM Customer WHERE State = 'CA' IS NOT TRUE
SELECT count(*) FROM Customer WHERE State = 'CA' IS NOT NULL
SELECT count(*) FROM Customer WHERE SupportRepId > 3 NOT IN (0)
SELECT count(*) FROM Customer WHERE SupportRepId = 3 NOT BETWEEN 1 AND 2
SELECT count(*) FROM Artist r LEFT JOIN Album a ON a.ArtistId = r.ArtistId WHERE a.AlbumId > 5 IS NULL AND abs(r.ArtistId) > 0
SELECT count(*) FROM Customer WHERE Company NOTNULL OR Fax ISNULL
SELECT count(*) FROM Customer WHERE Company NOT NULL AND Country IS NOT 'USA' AND Country == 'Brazil'
SELECT count(*) FROM Customer WHERE Email NOT LIKE '%\_%' AND NOT FirstName LIKE 'l%'
SELECT count(*) FROM Customer WHERE Email NOT LIKE '%!_%' ESCAPE '!'
SELECT count(*) FROM Track WHERE Name GLOB '[0-9]*' OR Name NOT GLOB '*[a-z]*'
SELECT 1 + 2 || 3, 2 * 3 || 4, - 2 || 1, 7 / 2 * 2.0, 7 % 4 * 2, 1 << 2 + 1, 6 & 3 | 8, ~5, .5, 1e2
SELECT 2 - -3 * 1.5, 10 - 2.5 - 1, 10 / 4 / 2.0, 2 * 7 % 4 * 1.5, 1.5 * 7 % 4, -2.5 * -2
SELECT substr(Email, instr(Email, '@') + 1) d, count(*) FROM Customer GROUP BY d ORDER BY 2 DESC, d LIMIT 3
SELECT upper(trim(FirstName)), replace(Phone, ' ', ''), length(LastName), coalesce(State, Country), nullif(Country, 'USA') FROM Customer
SELECT printf('%.2f%%', 100.0 * count(Fax) / count(*)), ifnull(max(Fax), '-') FROM Customer
SELECT trim(Name, 'R'), ltrim(Name, 'Ro'), substr(Name, -2), max(GenreId, 3), min(1, 2.5) FROM Genre
SELECT group_concat(Name), group_concat(DISTINCT GenreId % 2) FROM (SELECT * FROM Genre WHERE GenreId = 2) g
SELECT Name, rank() OVER (ORDER BY Bytes DESC) r FROM Track ORDER BY r LIMIT 3
SELECT * FROM (SELECT CustomerId, Total, row_number() OVER (PARTITION BY CustomerId ORDER BY Total DESC, InvoiceId) n FROM Invoice) x WHERE n = 1
SELECT InvoiceId, sum(Total) OVER (ORDER BY InvoiceId ROWS BETWEEN 2 PRECEDING AND CURRENT ROW), Total - lag(Total) OVER (ORDER BY InvoiceId) FROM Invoice WHERE CustomerId = 2
SELECT BillingCountry, 100 * sum(Total) / sum(sum(Total)) OVER (), ntile(4) OVER (ORDER BY BillingCountry) FROM Invoice GROUP BY 1
SELECT InvoiceId, count(*) OVER (ORDER BY Total RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING), lead(Total, 1, 0) OVER w FROM Invoice WHERE CustomerId = 2 WINDOW w AS (ORDER BY InvoiceId)
WITH RECURSIVE c(id, depth) AS (SELECT EmployeeId, 0 FROM Employee WHERE ReportsTo IS NULL UNION ALL SELECT EmployeeId, depth + 1 FROM Employee JOIN c ON ReportsTo = id) SELECT * FROM c
WITH s AS (SELECT CustomerId, sum(Total) t FROM Invoice GROUP BY 1), m AS (SELECT avg(t) a FROM s) SELECT count(*) FROM s, m WHERE t > a
WITH Genre AS (SELECT GenreId, count(*) n FROM Track GROUP BY 1) SELECT max(n) FROM Genre
SELECT e.LastName, m.LastName FROM Employee e LEFT OUTER JOIN Employee m ON e.ReportsTo = m.EmployeeId
SELECT * FROM Album NATURAL JOIN Artist WHERE AlbumId < 4
SELECT ArtistId, a.Title, r.* FROM Album a RIGHT JOIN Artist r USING (ArtistId) WHERE ArtistId BETWEEN 23 AND 28
SELECT count(*), count(ArtistId) FROM Album FULL OUTER JOIN Artist USING (ArtistId)
SELECT p.Name, count(t.TrackId) FROM Playlist p LEFT JOIN PlaylistTrack t ON t.PlaylistId = p.PlaylistId AND t.TrackId < 100 GROUP BY p.PlaylistId, p.Name
SELECT Name 'title', GenreId AS "the id", count(*) AS 'n' FROM Genre GROUP BY "the id" ORDER BY n, title
SELECT CASE GenreId WHEN 1 THEN 'a' WHEN 2 THEN 2.5 END, GenreId > 2, NULL, TRUE FROM Genre
SELECT Country FROM Customer GROUP BY Country ORDER BY count(*) DESC, Country LIMIT 1;
SELECT count(*) FROM Track WHERE Composer != '' AND Bytes / 1024 / 1024 > 10 -- large ones
SELECT extract(year FROM InvoiceDate) y, sum(Total) FROM Invoice GROUP BY y ORDER BY y
SELECT to_char(date_trunc('month', InvoiceDate), 'YYYY-MM'), sum(Total)::int FROM Invoice WHERE InvoiceDate < DATE '2021-01-01' + INTERVAL '3 months' GROUP BY 1
SELECT ARRAY(SELECT Name FROM Genre WHERE GenreId < 4 ORDER BY Name DESC)
SELECT n, x FROM unnest(ARRAY['a', 'b']) WITH ORDINALITY AS u(x, n)
SELECT * FROM generate_series(5, 7) WITH ORDINALITY
SELECT substring(Email FROM '@(.*)$'), split_part(Email, '@', 1), FirstName ILIKE 'l%', 2 ^ 3 * 2 FROM Customer
SELECT BillingCountry, grouping(BillingCountry), sum(Total) FROM Invoice GROUP BY ROLLUP (BillingCountry)
SELECT CONVERT(Total, SIGNED), CONVERT(InvoiceDate, DATE), CONVERT(Total, DECIMAL(6, 1)), CONVERT(BillingCity USING utf8mb4) FROM Invoice WHERE InvoiceId < 4
SELECT year(InvoiceDate), date_format(InvoiceDate, '%M'), datediff(InvoiceDate, '2021-01-01'), if(Total > 2, 'y', 'n'), InvoiceId DIV 2, InvoiceId MOD 2 FROM Invoice WHERE InvoiceId < 4
SELECT BillingCountry, sum(Total) FROM Invoice GROUP BY BillingCountry WITH ROLLUP
SELECT count(*) FROM Track WHERE (GenreId = 1 || GenreId = 2) AND Name RLIKE '^A'
