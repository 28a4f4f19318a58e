-- Prechelt's UP: stop once the dev score has got worse over `strips` strips in a row, and pick the best so far.
--
-- Each strip's last evaluation is compared with the last of the strip before. A tie is not worse; NaN always is.
-- Every evaluation can be picked, and ties go to the earliest.
--
-- title: UP
-- caption: stops by Prechelt's successive worsenings, and takes the best $unit so far
-- param strips: integer >= 1  -- worsening strips in a row that stop
-- param strip: integer >= 1 = 5  -- evaluations in a strip
-- trait: own dev set, lean curves

WITH strip_ends AS (
    SELECT run_id, epoch, score
    FROM curves
    QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY epoch) % $strip = 0
),
compared AS (
    SELECT run_id, epoch, row_number() OVER ordered > 1 AND (score IS NULL OR score < lag(score) OVER ordered) AS worse
    FROM strip_ends
    WINDOW ordered AS (PARTITION BY run_id ORDER BY epoch)
),
streaks AS (
    SELECT run_id, epoch
    FROM compared
    QUALIFY count(*) FILTER (worse) OVER (PARTITION BY run_id ORDER BY epoch ROWS $strips - 1 PRECEDING) = $strips
),
stops AS (
    SELECT run_id, min(epoch) AS stopped_at FROM streaks GROUP BY run_id
)
FROM ({{parts/best_until_stop}})
