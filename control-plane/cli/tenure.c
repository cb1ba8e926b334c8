#include "control-plane/cli/tenure.h"

result tenure_check_usage(const struct arguments *arguments, struct problem *problem)
{
    const struct command *command = arguments->command;

    if (argument_text(arguments, "lease") == NULL)
        return complain(problem, ERR_INVALID, "%s needs --lease FILE", command->name);
    if (arguments->operand_count > 0 && !command->wraps_program)
        return complain(problem, ERR_INVALID, "%s takes only options", command->name);
    return OK;
}

result tenure_connect(struct tenure *tenure, const struct arguments *arguments,
                      struct problem *problem)
{
    TRY(session_open_shared(&tenure->session, arguments->command->name, problem));
    tenure->client = client_of(&tenure->session, tenure->session.cancel);
    tenure->remote.client = &tenure->client;
    return OK;
}

result tenure_open_file(struct tenure *tenure, const struct arguments *arguments,
                        enum lease_access access, struct problem *problem)
{
    const char *path = argument_text(arguments, "lease");

    TRY(lease_file_open(&tenure->file, path, access, problem));
    if (tenure->file.answer == NULL && access == LEASE_READ)
        return complain(problem, ERR_CONFLICT,
                        "%s holds no lease yet; `ampoule claim` finishes one that was cut short",
                        path);
    if (tenure->file.answer != NULL &&
        failed(remote_adopt(&tenure->remote, tenure->file.answer, problem)))
        return complain(problem, ERR_INVALID,
                        "%s is damaged; keep only its first line, and claim or release again",
                        path);
    return OK;
}

void tenure_drop(struct tenure *tenure)
{
    remote_drop(&tenure->remote);
    lease_file_drop(&tenure->file);
    client_drop(&tenure->client);
    session_drop(&tenure->session);
}

result tenure_end(struct tenure *tenure, struct problem *problem)
{
    if (tenure->remote.lease == NULL && tenure->file.claim != NULL)
        TRY(remote_withdraw(&tenure->remote, tenure->file.claim, problem));
    return remote_release(&tenure->remote, problem);
}
