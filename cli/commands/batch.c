/*
 * `ampoule batch` runs each task of a file in a fresh cell, on a fixed number of worker threads.
 * The parts that it puts together are in cli/batch/. A task that is interrupted gets no result, so
 * that --resume runs it again.
 */
#include <sched.h>
#include <stdlib.h>

#include "cli/batch/digests.h"
#include "cli/batch/outputs.h"
#include "cli/batch/proofs.h"
#include "cli/batch/report.h"
#include "cli/batch/results.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/say.h"
#include "shared/util/tree.h"

#define JOBS_MAX 1024
#define DEFAULT_TIMEOUT SECONDS(600)

struct batch {
    struct settings settings;
    int64_t jobs;
    const char *out; /* or NULL */
    bool resume;
    struct tasks tasks;
    struct session session;

    pthread_mutex_t lock; /* guards the fields below */
    struct results results;
    struct report report;
    size_t next_task;
    json_t *pool_errors; /* by name: why no cell could be had, so that no later task waits again */
    bool cannot_write;
};

static void batch_drop(struct batch *batch)
{
    settings_drop(&batch->settings);
    tasks_drop(&batch->tasks);
    json_drop(&batch->pool_errors);
}

/* Returns the next task, or NULL at the end. Sets *error if we have given up on the task's pool. */
static const struct task *take_task(struct batch *batch, char **error)
{
    const struct task *task = NULL;

    pthread_mutex_lock(&batch->lock);
    while (batch->next_task < batch->tasks.count && batch->tasks.all[batch->next_task].has_result)
        batch->next_task++;
    if (batch->next_task < batch->tasks.count && !latch_is_set(batch->session.cancel)) {
        task = &batch->tasks.all[batch->next_task++];
        const char *known = json_get_text(batch->pool_errors, task->terms.pool);
        *error = known != NULL ? text_clone(known) : NULL;
    }
    pthread_mutex_unlock(&batch->lock);
    return task;
}

static void record(struct batch *batch, const struct task *task, const struct attempt *attempt)
{
    const char *error = attempt_error(attempt);
    struct problem problem = {0};

    report_cell(&batch->report, attempt);
    /* A task that was interrupted has no result, not even an error. */
    if (batch->cannot_write || (error != NULL && latch_is_set(batch->session.cancel)))
        return;
    if (error != NULL && !attempt->had_cell && attempt->refusal == REFUSAL_NONE)
        json_object_set_new(batch->pool_errors, task->terms.pool, json_string(error));

    say_status("");
    if (failed(results_write(&batch->results, attempt->entry, &problem))) {
        say("%s", problem.text);
        batch->cannot_write = true;
        latch_set(batch->session.cancel);
        return;
    }
    report_task(&batch->report, attempt);
    report_progress(&batch->report);
}

/*
 * A task waits for the proof that the last one's cell is gone. Otherwise it could meet that cell's
 * processes, and their locks or their memory could change its verdict.
 */
static void *work(void *argument)
{
    struct batch *batch = argument;
    SCOPED(client_drop) struct client client = session_client(&batch->session);

    for (;;) {
        SCOPED(text_drop) char *error = NULL;
        const struct task *task = take_task(batch, &error);
        if (task == NULL)
            return NULL;
        SCOPED(attempt_drop) struct attempt attempt = {0};
        attempt = error != NULL ? attempt_refuse(task, error)
                                : attempt_run(task, &batch->settings, &client);
        pthread_mutex_lock(&batch->lock);
        record(batch, task, &attempt);
        pthread_mutex_unlock(&batch->lock);
    }
}

static void run_workers(struct batch *batch)
{
    pthread_t workers[JOBS_MAX];

    report_progress(&batch->report);
    for (int64_t i = 0; i < batch->jobs; i++)
        workers[i] = thread_start(work, batch);
    for (int64_t i = 0; i < batch->jobs; i++)
        pthread_join(workers[i], NULL);
}

/* A task that has its result needs only its pool, in which its image is looked up. */
static RESULT plan_task(struct batch *batch, struct task *task, bool copies_files,
                        struct problem *problem)
{
    if (task->has_result)
        return digests_could_differ(task)
                   ? pools_choose(&batch->session, task->pool, 0, false, &task->terms, problem)
                   : OK;
    TRY(pools_choose(&batch->session, task->pool, task->timeout, copies_files, &task->terms,
                     problem));
    return choice_check_options(&task->choice, &task->terms, problem);
}

/* Finds what would fail for any task, before the first one runs. */
static RESULT plan_tasks(struct batch *batch, struct problem *problem)
{
    const struct settings *settings = &batch->settings;
    bool any_artifacts = false;
    struct problem cause = {0};

    for (size_t i = 0; i < batch->tasks.count; i++) {
        struct task *task = &batch->tasks.all[i];
        bool has_artifacts = task->artifacts != NULL || json_array_size(settings->artifacts) > 0;
        result outcome =
            plan_task(batch, task, has_artifacts || settings->copies.count > 0, &cause);
        if (failed(outcome))
            return complain(problem, outcome.code, "%s:%zu: %s", batch->tasks.name, task->line,
                            cause.text);
        any_artifacts = any_artifacts || has_artifacts;
    }
    if (settings->receipts_dir != NULL)
        TRY(complain_about(problem, settings->receipts_dir, tree_make(settings->receipts_dir)));
    if (!any_artifacts)
        return OK;
    return complain_about(problem, settings->artifacts_dir, tree_make(settings->artifacts_dir));
}

/* A build that fails would fail for every task, so it is made once, before the first one runs. */
static RESULT build_image(struct batch *batch, struct problem *problem)
{
    SCOPED(client_drop) struct client client = session_client(&batch->session);
    struct cell_request request;

    for (size_t i = 0; i < batch->tasks.count; i++) {
        const struct task *task = &batch->tasks.all[i];
        if (!task->has_result && task->choice.source.build != NULL)
            return choice_prepare(&task->choice, &task->terms, &client, &request, problem);
    }
    return OK;
}

/* An embedded pool warms each job's next cell while its present one is in use, if any will fit. */
static struct embedded_options embedded_pool(const struct batch *batch)
{
    struct embedded_options pool = {.pool_keys = batch->settings.cell.pool_keys};
    bool any_image = false;
    bool any_without = false;
    bool all_fit = true;

    for (size_t i = 0; i < batch->tasks.count; i++) {
        const struct task *task = &batch->tasks.all[i];
        const bool has_image = choice_has_image(&task->choice);
        any_image = any_image || has_image;
        if (task->has_result)
            continue;
        any_without = any_without || !has_image;
        all_fit = all_fit && !has_image && task->choice.allow == NULL &&
                  task->choice.memory == batch->settings.cell.choice.memory;
    }
    if (any_image)
        pool.images = any_without ? IMAGES_TOO : IMAGES_ONLY;
    pool.warm = all_fit ? time_min(batch->jobs, (int64_t)batch->report.total - batch->jobs) : 0;
    pool.target = time_max(batch->jobs + pool.warm, 1);
    return pool;
}

static RESULT run_tasks(struct batch *batch, struct problem *problem)
{
    TRY(results_open(&batch->results, batch->out, batch->resume, &batch->tasks, problem));
    batch->report.started_at = clock_boot();
    batch->report.resumed = batch->results.resumed;
    batch->report.cells_unproven = json_object_size(batch->results.unproven);
    batch->report.total = batch->tasks.count - batch->results.resumed;
    int64_t total = (int64_t)batch->report.total;
    if (total == 0 && !digests_need_check(&batch->tasks))
        return results_begin(&batch->results, problem);

    batch->jobs = time_min(batch->jobs, total);
    const struct embedded_options pool = embedded_pool(batch);
    TRY(session_open(&batch->session, "batch", &pool, problem));
    TRY(plan_tasks(batch, problem));
    TRY(digests_check(&batch->tasks, &batch->session, problem));
    TRY(build_image(batch, problem));
    TRY(results_begin(&batch->results, problem));
    run_workers(batch);
    return OK;
}

static RESULT collect_late_proofs(struct batch *batch, struct problem *problem)
{
    if (json_object_size(batch->results.unproven) == 0 || batch->cannot_write)
        return OK;
    /*
     * If there was no task to run, no session may be open yet. Only a shared control plane is worth
     * asking, since a new embedded one would know nothing of earlier cells.
     */
    if (batch->session.endpoint.url == NULL && session_given_url() != NULL)
        TRY(session_open_shared(&batch->session, "batch", problem));
    return proofs_collect(&batch->session, batch->settings.receipts_dir, &batch->results,
                          &batch->report, problem);
}

static int64_t count_processors(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

static RESULT read_arguments(const struct arguments *arguments, struct batch *batch,
                             struct problem *problem)
{
    if (arguments->operand_count != 1)
        return complain(problem, ERR_INVALID, "batch takes one task file, or - for standard input");
    batch->out = argument_text(arguments, "out");
    if (text_equal(batch->out, "-"))
        batch->out = NULL;
    batch->resume = argument_is_given(arguments, "resume");
    if (batch->resume && batch->out == NULL)
        return complain(problem, ERR_INVALID, "--resume needs --out FILE");
    batch->report.is_verbose = argument_is_given(arguments, "verbose");
    batch->jobs = time_min(count_processors(), JOBS_MAX);
    TRY(argument_number(arguments, "jobs", 1, JOBS_MAX, &batch->jobs, problem));
    batch->settings.receipts_dir = argument_text(arguments, "receipts");
    batch->settings.timeout = DEFAULT_TIMEOUT;
    return settings_read(arguments, &batch->settings, problem);
}

static RESULT complete_tasks(struct batch *batch, struct problem *problem)
{
    SCOPED(exclusions_drop) struct exclusions exclusions = {0};

    tasks_apply_settings(&batch->tasks, &batch->settings);
    TRY(outputs_check_mounts(&batch->settings, &batch->tasks, batch->out, problem));
    outputs_exclude(&exclusions, &batch->settings, &batch->tasks, batch->out);
    return settings_read_files(&batch->settings, &exclusions, problem);
}

/* Prints the summary, and returns whether every task ran and was cleaned up. */
static bool conclude(const struct batch *batch)
{
    const struct report *report = &batch->report;
    bool all_ran = report->errors == 0 && report_finished(report) == report->total;

    report_summary(report);
    if (!all_ran && batch->out != NULL)
        say("the results so far are in %s; --resume runs the rest", batch->out);
    return all_ran && report->cells_unproven == 0;
}

static int batch_main(const struct arguments *arguments)
{
    SCOPED(batch_drop)
    struct batch batch = {.lock = PTHREAD_MUTEX_INITIALIZER, .pool_errors = json_object()};
    struct problem problem = {0};

    if (failed(read_arguments(arguments, &batch, &problem)))
        return arguments_refuse(arguments, problem.text);
    if (failed(tasks_load(&batch.tasks, arguments->operands[0], &problem)) ||
        failed(complete_tasks(&batch, &problem))) {
        say("%s", problem.text);
        return EXIT_USAGE;
    }

    bool ran =
        !failed(run_tasks(&batch, &problem)) && !failed(collect_late_proofs(&batch, &problem));
    if (!ran)
        say("%s", problem.text);
    bool is_saved = !failed(results_close(&batch.results, &problem));
    if (!is_saved)
        say("%s", problem.text);
    bool is_clean = session_close(&batch.session);
    if (ran && conclude(&batch) && is_saved && is_clean)
        return EXIT_SUCCESS;
    return interrupt_signal() != 0 ? EXIT_BY_SIGNAL(interrupt_signal()) : EXIT_FAILURE;
}

const struct command batch_command = {
    .name = "batch",
    .summary = "Run each task of a file in a fresh cell",
    .synopsis = "[OPTIONS] TASKS.jsonl",
    .options =
        (const struct command_option[]){
            {"jobs", "N", "tasks at once (default: one per processor)"},
            {"out", "FILE", "write the results here, not to stdout; it must be new or empty"},
            {"resume", NULL, "continue FILE: run the tasks that have no result, or an error"},
            {"timeout", "SECONDS", "for tasks with no timeout_seconds (default: 600)"},
            {"verbose", NULL, "tell each cell's life on stderr"},
            {"receipts", "DIR", "save each lease's signed receipt there, for `ampoule verify`"},
            CWD_OPTION,
            USER_OPTION,
            SETTINGS_OPTIONS,
            {0},
        },
    .epilog = "Each line of the file, or of standard input for -, is a task:\n\n"
              "  {\"id\": \"first\", \"argv\": [\"python3\", \"-c\", \"print(6*7)\"]}\n\n"
              "A task may add image, user, cwd, memory, stdin, env, files, timeout_seconds, pool,\n"
              "allow, artifacts and metadata. The exit code is 0 if every task ran and was cleaned "
              "up,\nwhatever the tasks' own exit codes.\n\n" SETTINGS_EPILOG,
    .main = batch_main,
};
